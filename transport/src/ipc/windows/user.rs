//! Keeping a pipe or a file to the user that this process runs as.

use std::ffi::c_void;
use std::fs::File;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, HandleOrInvalid, OwnedHandle};
use std::path::Path;
use std::{io, ptr};

use windows_sys::Win32::Foundation::{GENERIC_WRITE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidA, ConvertStringSecurityDescriptorToSecurityDescriptorW, GetSecurityInfo,
    SDDL_REVISION_1, SE_KERNEL_OBJECT,
};
use windows_sys::Win32::Security::{
    GetTokenInformation, OWNER_SECURITY_INFORMATION, PSID, SECURITY_ATTRIBUTES, TOKEN_QUERY,
    TOKEN_USER, TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::{
    CREATE_NEW, CreateFileW, FILE_FLAG_OPEN_REPARSE_POINT,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::{checked, wide};

/// A security identifier, as text.
#[derive(Debug, PartialEq)]
pub struct User(pub String);

/// Memory that the system allocated for us.
struct Local(*mut c_void);

impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: it is null, or came from `LocalAlloc`.
        unsafe { LocalFree(self.0) };
    }
}

impl User {
    pub fn current() -> io::Result<Self> {
        // Aligned for a `TOKEN_USER`, with room for the longest identifier after it.
        let (mut token, mut answer) = (ptr::null_mut(), [0_u64; 16]);
        let (size, answer) = (size_of_val(&answer) as u32, answer.as_mut_ptr().cast());
        // SAFETY: the token is new, and the answer is read only once the system has written it.
        unsafe {
            checked(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
            let token = OwnedHandle::from_raw_handle(token);
            checked(GetTokenInformation(token.as_raw_handle(), TokenUser, answer, size, &mut 0))?;
            Self::from_sid((*answer.cast::<TOKEN_USER>()).User.Sid)
        }
    }

    pub unsafe fn from_sid(sid: PSID) -> io::Result<Self> {
        let mut text = Local(ptr::null_mut());
        unsafe {
            checked(ConvertSidToStringSidA(sid, (&raw mut text.0).cast()))?;
            Ok(Self(std::ffi::CStr::from_ptr(text.0.cast()).to_string_lossy().into_owned()))
        }
    }

    /// Fails unless this user owns the pipe. Anyone may make a pipe of any name that is free.
    pub fn check_owns(&self, pipe: &OwnedHandle) -> io::Result<()> {
        let (mut owner, mut descriptor) = (ptr::null_mut(), Local(ptr::null_mut()));
        // SAFETY: the owner points into the descriptor, which outlives it.
        let owner = match unsafe {
            GetSecurityInfo(
                pipe.as_raw_handle(),
                SE_KERNEL_OBJECT,
                OWNER_SECURITY_INFORMATION,
                &mut owner,
                ptr::null_mut(),
                ptr::null_mut(),
                ptr::null_mut(),
                &mut descriptor.0,
            )
        } {
            0 => unsafe { Self::from_sid(owner) }?,
            error => return Err(io::Error::from_raw_os_error(error as i32)),
        };
        if owner != *self {
            let message = format!("its named pipe belongs to another user, {}", owner.0);
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
        }
        Ok(())
    }

    /// The file has its rules from the start, since a handle that was opened before a change would stay good.
    pub fn create_file(&self, path: &Path) -> io::Result<File> {
        let path = std::path::absolute(path)?;
        let (folder, name) =
            path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        // The canonical form may be longer than 260 characters.
        let path = folder.canonicalize()?.join(name);
        let path: Vec<_> = path.as_os_str().encode_wide().chain([0]).collect();
        self.with_attributes(|attributes| {
            // As with `File::create_new`, a link counts as a file that exists.
            let (flags, template) = (FILE_FLAG_OPEN_REPARSE_POINT, ptr::null_mut());
            // SAFETY: the path is terminated, and the handle is new or invalid.
            let handle = unsafe {
                let raw = CreateFileW(
                    path.as_ptr(),
                    GENERIC_WRITE,
                    0,
                    attributes,
                    CREATE_NEW,
                    flags,
                    template,
                );
                HandleOrInvalid::from_raw_handle(raw)
            };
            OwnedHandle::try_from(handle).map(File::from).map_err(|_| io::Error::last_os_error())
        })
    }

    /// Runs `create` with the attributes of an object that this user owns, and alone may open.
    pub fn with_attributes<T>(
        &self,
        create: impl FnOnce(&SECURITY_ATTRIBUTES) -> io::Result<T>,
    ) -> io::Result<T> {
        let rules = wide(&format!("O:{0}D:P(A;;GA;;;{0})", self.0));
        let mut descriptor = Local(ptr::null_mut());
        // SAFETY: the text is terminated.
        checked(unsafe {
            ConvertStringSecurityDescriptorToSecurityDescriptorW(
                rules.as_ptr(),
                SDDL_REVISION_1,
                &mut descriptor.0,
                ptr::null_mut(),
            )
        })?;
        create(&SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: descriptor.0,
            bInheritHandle: 0,
        })
    }
}
