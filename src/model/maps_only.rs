//! Decodes a struct from a map and from nothing else.
//!
//! serde would also take an array of its fields' values. The API has no such form, and compiling the code for it would
//! lengthen the build.

use serde::{Deserializer, de::Visitor};

pub(super) struct MapsOnly<D>(pub D);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for MapsOnly<D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_map(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}
