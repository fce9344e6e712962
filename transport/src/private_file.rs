//! Files for secrets. They are made here because on Windows that takes the code that guards named pipes.

use std::fs::File;
use std::io;
use std::path::Path;

/// Makes a file to write that only this user may open, whatever its folder allows. It fails if the file
/// exists, and it blocks.
pub fn create_private_file(path: &Path) -> io::Result<File> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::OpenOptionsExt;
        File::options().write(true).create_new(true).mode(0o600).open(path)
    }
    #[cfg(windows)]
    crate::ipc::User::current()?.create_file(path)
}
