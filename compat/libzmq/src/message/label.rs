//! The routing id and the group that a frame of a thread-safe socket carries.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use super::Frame;
use crate::constants::ZMQ_GROUP_MAX_LENGTH;
use crate::errno::{Result, ensure};

#[derive(Clone, Default)]
pub struct Label {
    /// Zero for none.
    pub routing_id: u32,
    pub group: CString,
}

impl Frame {
    pub fn routing_id(&self) -> u32 {
        self.label.as_ref().map_or(0, |label| label.routing_id)
    }

    pub fn group(&self) -> &CStr {
        self.label.as_ref().map_or(c"", |label| &label.group)
    }
}

pub fn set_routing_id(label: &mut Option<Arc<Label>>, routing_id: u32) -> Result<()> {
    ensure(routing_id != 0, libc::EINVAL)?;
    Arc::make_mut(label.get_or_insert_default()).routing_id = routing_id;
    Ok(())
}

/// libzmq cuts a long one short, and so sends to another group.
pub fn set_group(label: &mut Option<Arc<Label>>, group: &CStr) -> Result<()> {
    ensure(group.count_bytes() <= ZMQ_GROUP_MAX_LENGTH as usize, libc::EINVAL)?;
    Arc::make_mut(label.get_or_insert_default()).group = group.into();
    Ok(())
}
