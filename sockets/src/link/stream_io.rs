//! Plain reads and writes, for the start and the end of a connection.

use std::future::poll_fn;
use std::io::{self, IoSlice};

use zestmq_transport::{ReadHalf, WriteHalf};

const READ_SIZE: usize = 512;

pub(super) async fn receive(reader: &mut ReadHalf, input: &mut Vec<u8>) -> io::Result<usize> {
    input.try_reserve(READ_SIZE)?;
    let room = input.capacity() - input.len();
    poll_fn(|cx| reader.poll_read(cx, input, room)).await
}

pub(super) async fn send(writer: &WriteHalf, output: &mut Vec<u8>) -> io::Result<()> {
    while !output.is_empty() {
        poll_fn(|cx| writer.poll_writable(cx)).await?;
        match writer.try_write(&[IoSlice::new(output)]) {
            Ok(written) => drop(output.drain(..written)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
    }
    // It may have held a password.
    zeroize::Zeroize::zeroize(output);
    while writer.try_flush().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
        poll_fn(|cx| writer.poll_writable(cx)).await?;
    }
    Ok(())
}
