//! A small file that is read whole.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytes;

/// Without its byte-order mark.
pub fn read(path: &Path, max_mebibytes: u64) -> io::Result<String> {
    let (mut text, max) = (String::new(), max_mebibytes << 20);
    if DecodeReaderBytes::new(File::open(path)?).take(max + 1).read_to_string(&mut text)? as u64 > max {
        return Err(io::Error::other(format!("it is larger than {max_mebibytes} MiB")));
    }
    Ok(text)
}
