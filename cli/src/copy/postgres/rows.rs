//! A batch's payloads, as the rows of one column in the binary format of `COPY`.

use std::ops::Range;

use bytes::Bytes;

use crate::copy::record::Batch;

/// A signature, no flags and no extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: &[u8] = &[0xff, 0xff];
/// The number of columns, and room for the payload's length.
const ROW_START: [u8; 6] = [0, 1, 0, 0, 0, 0];
/// The server stores one piece while the next is on its way.
const PIECE: usize = 64 << 10;

pub struct Rows {
    bytes: Bytes,
    /// Where each row starts, and where the last ends.
    bounds: Vec<usize>,
}

impl Rows {
    pub fn of(batch: &Batch) -> Self {
        let mut bytes = Vec::with_capacity(batch.byte_len() + batch.len() * ROW_START.len());
        let mut bounds = vec![0];
        for record in batch.records() {
            bytes.extend(ROW_START);
            let start = bytes.len();
            record.payload.append_to(&mut bytes);
            // The server refuses far less than the most that fits.
            let length = i32::try_from(bytes.len() - start).unwrap_or(i32::MAX);
            bytes[start - size_of::<i32>()..start].copy_from_slice(&length.to_be_bytes());
            bounds.push(bytes.len());
        }
        Self { bytes: bytes.into(), bounds }
    }

    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn payload(&self, row: usize) -> &[u8] {
        &self.bytes[self.bounds[row] + ROW_START.len()..self.bounds[row + 1]]
    }

    /// All that a `COPY` of these rows reads.
    pub fn pieces(&self, rows: Range<usize>) -> Vec<Bytes> {
        let bytes = &self.bytes[self.bounds[rows.start]..self.bounds[rows.end]];
        let pieces = bytes.chunks(PIECE).map(|piece| self.bytes.slice_ref(piece));
        [HEADER.into()].into_iter().chain(pieces).chain([TRAILER.into()]).collect()
    }
}
