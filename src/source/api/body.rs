//! The body of an answer, held in small parts.
//!
//! A page of a list can be 14 MB. The allocator keeps such a block for a while after it is freed, whereas each small
//! part can be used again as soon as it has been read.

use std::future::poll_fn;
use std::io::{self, Read};
use std::pin::Pin;

use buf_list::BufList;
use bytes::{Buf, Bytes};
use flate2::bufread::MultiGzDecoder;
use hyper::body::Body as _;
use itertools::Itertools;
use kube::client::Body as Incoming;
use tokio::task::JoinSet;

/// Each read of a `BufList` visits all its parts, so they must not be as small as a server may send them.
const PART_BYTES: usize = 8 << 10;

/// A clone shares the bytes.
#[derive(Clone, Debug, Default)]
pub struct Body(BufList);

impl Body {
    pub(super) async fn receive(mut incoming: Incoming) -> Result<Self, kube::Error> {
        // A task runs on the thread that reads the connection, so no other thread is woken for each frame. Dropping
        // the set ends the task when a deadline passes.
        let mut task = JoinSet::new();
        task.spawn(async move {
            let (mut parts, mut part) = (BufList::new(), Vec::new());
            while let Some(frame) = next_frame(&mut incoming).await {
                part.extend_from_slice(&frame?);
                if part.len() >= PART_BYTES {
                    // The copy has no spare capacity.
                    parts.push_chunk(Bytes::copy_from_slice(&part));
                    part.clear();
                }
            }
            parts.push_chunk(Bytes::from(part));
            Ok(Self(parts))
        });
        task.join_all().await.remove(0)
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.0.has_remaining()
    }

    pub(super) fn gunzip(self) -> io::Result<Self> {
        let (mut plain, mut parts) = (MultiGzDecoder::new(self.0.reader()), BufList::new());
        loop {
            let mut part = Vec::with_capacity(PART_BYTES);
            if plain.by_ref().take(PART_BYTES as u64).read_to_end(&mut part)? == 0 {
                return Ok(Self(parts));
            }
            parts.push_chunk(Bytes::from(part));
        }
    }

    /// Frees each part once it has been read.
    pub fn into_reader(self) -> impl Read {
        self.0.reader()
    }

    /// All parts in one block.
    pub fn joined(&self) -> Bytes {
        self.0.iter().map(Bytes::as_ref).collect_vec().concat().into()
    }
}

/// The bytes that arrive next, or nothing at the end of the body.
pub(super) async fn next_frame(incoming: &mut Incoming) -> Option<Result<Bytes, kube::Error>> {
    let frame = poll_fn(|context| Pin::new(&mut *incoming).poll_frame(context)).await?;
    Some(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, read::GzEncoder};

    use super::*;

    #[test]
    fn a_gzipped_body_is_unzipped_whole_or_not_at_all() {
        let in_parts = |bytes: &[u8]| Body(bytes.chunks(100).map(Bytes::copy_from_slice).collect());
        for length in [1, PART_BYTES, 3 * PART_BYTES + 1] {
            let plain: Vec<u8> = (0..length).map(|at| (at % 251) as u8).collect();
            let mut zipped = Vec::new();
            GzEncoder::new(&*plain, Compression::fast()).read_to_end(&mut zipped).unwrap();
            assert!(in_parts(&zipped).gunzip().unwrap().joined() == plain, "{length} bytes");
            assert!(in_parts(&zipped[..zipped.len() - 1]).gunzip().is_err(), "{length} bytes");
        }
    }
}
