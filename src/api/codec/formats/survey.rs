//! A walk over all that a value shows to serde, for the questions that `PartialEq` cannot answer.
//!
//! A write of an ordinary value never comes here. Keys do, as do values that hold a NaN, and errors that need a cause.

use std::fmt::Display;
use std::ops::Range;

use serde::ser::{self, Serialize, Serializer};

use super::rust_type::RustType;

/// What a walk has found.
#[derive(Default)]
pub struct Survey {
    /// Every name, type of number and bit that the value shows, with unordered collections sorted. Two outlines are
    /// equal only if the values show the same. It is `None` unless it was asked for.
    pub outline: Option<Vec<u8>>,
    /// The type of a collection of several items whose order means nothing, such as a `HashMap`.
    pub unordered: Option<&'static str>,
    /// Code other than serde's own wrote a string or a collection, and may have taken its order from a hash table.
    pub has_custom_order: bool,
    /// A struct that is larger than the fields that it shows, and so has one with `#[serde(skip)]`. It is
    /// looked for only together with the outline.
    pub hides_field: Option<&'static str>,
    /// The first field that `skip_serializing_if` left out, and the struct that it belongs to.
    pub absent_field: Option<(&'static str, &'static str)>,
}

impl Survey {
    /// Walks `item` without allocating.
    pub fn of<T: Serialize>(item: &T) -> Result<Survey, Refusal> {
        let mut survey = Survey::default();
        survey.visit(item).map(|()| survey)
    }

    /// Walks `item` and records its outline.
    pub fn with_outline<T: Serialize>(item: &T) -> Result<Survey, Refusal> {
        let mut survey = Survey { outline: Some(Vec::new()), ..Survey::default() };
        survey.visit(item).map(|()| survey)
    }

    fn visit<T: Serialize + ?Sized>(&mut self, item: &T) -> Done {
        item.serialize(Visit { survey: self, of: RustType::of(item) })
    }

    #[inline]
    fn record(&mut self, parts: &[&[u8]]) {
        let Some(outline) = &mut self.outline else { return };
        for part in parts {
            outline.extend(part.len().to_le_bytes());
            outline.extend(*part);
        }
    }

    fn outline_len(&self) -> usize {
        self.outline.as_ref().map_or(0, Vec::len)
    }
}

/// The message of a `Serialize` that failed.
#[derive(Debug)]
pub struct Refusal(String);

impl Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

impl ser::Error for Refusal {
    fn custom<T: Display>(message: T) -> Refusal {
        Refusal(message.to_string())
    }
}

type Done = Result<(), Refusal>;

/// The serializer for one value, which knows that value's type.
struct Visit<'s> {
    survey: &'s mut Survey,
    of: RustType,
}

impl<'s> Visit<'s> {
    fn leaf(self, parts: &[&[u8]]) -> Done {
        self.survey.record(parts);
        Ok(())
    }

    fn wrapper<T: Serialize + ?Sized>(self, parts: &[&[u8]], inner: &T) -> Done {
        self.survey.record(parts);
        self.survey.visit(inner)
    }

    fn string(self, kind: &[u8], bytes: &[u8]) -> Done {
        self.survey.has_custom_order |= bytes.len() > 1 && self.of.may_wrap_hash_table();
        self.leaf(&[kind, bytes])
    }

    fn fields(self, kind: &[u8], owner: &'static str, variant: &str) -> Result<Fields<'s>, Refusal> {
        self.survey.record(&[kind, owner.as_bytes(), variant.as_bytes()]);
        let is_measured = self.survey.outline.is_some() && variant.is_empty() && self.of.is_named(owner);
        let shown_bytes = is_measured.then_some(0);
        Ok(Fields { visit: self, owner, shown_bytes })
    }

    /// `source` is the type that yields the items, which a custom `Serialize` may have made on the spot.
    fn items(self, kind: &[u8], source: RustType) -> Items<'s> {
        self.survey.record(&[kind]);
        let unordered = source.is_unordered().then(|| source.name());
        Items { visit: self, unordered, count: 0, spans: Vec::new() }
    }
}

macro_rules! numbers {
    ($($method:ident $Number:ty),+) => {$(
        fn $method(self, number: $Number) -> Done {
            self.leaf(&[stringify!($Number).as_bytes(), &number.to_le_bytes()])
        }
    )+};
}

impl<'s> Serializer for Visit<'s> {
    type Ok = ();
    type Error = Refusal;
    type SerializeSeq = Items<'s>;
    type SerializeMap = Items<'s>;
    type SerializeTuple = Fields<'s>;
    type SerializeTupleStruct = Fields<'s>;
    type SerializeTupleVariant = Fields<'s>;
    type SerializeStruct = Fields<'s>;
    type SerializeStructVariant = Fields<'s>;

    numbers!(serialize_u8 u8, serialize_u16 u16, serialize_u32 u32, serialize_u64 u64, serialize_u128 u128);
    numbers!(serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64, serialize_i128 i128);
    numbers!(serialize_f32 f32, serialize_f64 f64);

    fn serialize_bool(self, truth: bool) -> Done {
        self.leaf(&[b"bool", &[truth.into()]])
    }

    fn serialize_char(self, letter: char) -> Done {
        self.leaf(&[b"char", &u32::from(letter).to_le_bytes()])
    }

    fn serialize_str(self, text: &str) -> Done {
        self.string(b"str", text.as_bytes())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Done {
        self.string(b"bytes", bytes)
    }

    fn serialize_none(self) -> Done {
        self.leaf(&[b"none"])
    }

    fn serialize_some<T: Serialize + ?Sized>(self, inner: &T) -> Done {
        self.wrapper(&[b"some"], inner)
    }

    fn serialize_unit(self) -> Done {
        self.leaf(&[b"unit"])
    }

    fn serialize_unit_struct(self, name: &'static str) -> Done {
        self.leaf(&[b"unit struct", name.as_bytes()])
    }

    fn serialize_unit_variant(self, owner: &'static str, _: u32, variant: &'static str) -> Done {
        self.leaf(&[b"unit variant", owner.as_bytes(), variant.as_bytes()])
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &'static str, inner: &T) -> Done {
        self.wrapper(&[b"newtype", name.as_bytes()], inner)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        owner: &'static str,
        _: u32,
        variant: &'static str,
        inner: &T,
    ) -> Done {
        self.wrapper(&[b"newtype variant", owner.as_bytes(), variant.as_bytes()], inner)
    }

    fn serialize_tuple(self, _: usize) -> Result<Fields<'s>, Refusal> {
        self.fields(b"tuple", "tuple", "")
    }

    fn serialize_tuple_struct(self, name: &'static str, _: usize) -> Result<Fields<'s>, Refusal> {
        self.fields(b"tuple", name, "")
    }

    fn serialize_tuple_variant(
        self,
        owner: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Fields<'s>, Refusal> {
        self.fields(b"tuple", owner, variant)
    }

    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Fields<'s>, Refusal> {
        self.fields(b"struct", name, "")
    }

    fn serialize_struct_variant(
        self,
        owner: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Fields<'s>, Refusal> {
        self.fields(b"struct", owner, variant)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Items<'s>, Refusal> {
        let source = self.of;
        Ok(self.items(b"sequence", source))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Items<'s>, Refusal> {
        let source = self.of;
        Ok(self.items(b"map", source))
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, source: I) -> Done {
        let mut items = self.items(b"sequence", RustType::of(&source));
        source.into_iter().try_for_each(|item| items.begin_item(&item))?;
        items.finish()
    }

    fn collect_map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(self, source: I) -> Done {
        let mut items = self.items(b"map", RustType::of(&source));
        for (key, value) in source {
            items.begin_item(&key)?;
            items.continue_item(&value)?;
        }
        items.finish()
    }

    /// The compact form of an address or a UUID needs no formatting.
    fn is_human_readable(&self) -> bool {
        false
    }
}

/// The items of a sequence, or the entries of a map.
struct Items<'s> {
    visit: Visit<'s>,
    unordered: Option<&'static str>,
    count: usize,
    /// Where each item lies in the outline, if they are to be sorted.
    spans: Vec<Range<usize>>,
}

impl Items<'_> {
    fn begin_item<T: Serialize + ?Sized>(&mut self, part: &T) -> Done {
        self.count += 1;
        if let (Some(_), Some(outline)) = (self.unordered, &self.visit.survey.outline) {
            self.spans.push(outline.len()..outline.len());
        }
        self.continue_item(part)
    }

    fn continue_item<T: Serialize + ?Sized>(&mut self, part: &T) -> Done {
        self.visit.survey.visit(part)?;
        if let Some(span) = self.spans.last_mut() {
            span.end = self.visit.survey.outline_len();
        }
        Ok(())
    }

    fn finish(self) -> Done {
        let survey = &mut *self.visit.survey;
        if self.count > 1 {
            survey.unordered = survey.unordered.or(self.unordered);
            survey.has_custom_order |= self.visit.of.may_wrap_hash_table();
        }
        if let (Some(outline), Some(first)) = (&mut survey.outline, self.spans.first()) {
            let mut items = Vec::from_iter(self.spans.iter().map(|span| &outline[span.clone()]));
            items.sort_unstable();
            let sorted = items.concat();
            outline[first.start..].copy_from_slice(&sorted);
        }
        self.visit.leaf(&[b"end"])
    }
}

impl ser::SerializeSeq for Items<'_> {
    type Ok = ();
    type Error = Refusal;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, item: &T) -> Done {
        self.begin_item(item)
    }

    fn end(self) -> Done {
        self.finish()
    }
}

impl ser::SerializeMap for Items<'_> {
    type Ok = ();
    type Error = Refusal;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Done {
        self.begin_item(key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.continue_item(value)
    }

    fn end(self) -> Done {
        self.finish()
    }
}

/// The fields of a struct, a tuple or a variant.
struct Fields<'s> {
    visit: Visit<'s>,
    owner: &'static str,
    /// The memory that the fields so far take in their struct, as long as that is known.
    shown_bytes: Option<usize>,
}

impl Fields<'_> {
    fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Done {
        self.shown_bytes = self.shown_bytes.and_then(|sum| Some(sum + RustType::of(value).field_size()?));
        self.visit.survey.record(&[b"field", name.as_bytes()]);
        self.visit.survey.visit(value)
    }

    fn finish(self) -> Done {
        if self.shown_bytes.is_some_and(|shown| self.visit.of.is_larger_than_fields(shown)) {
            self.visit.survey.hides_field = Some(self.owner);
        }
        self.visit.leaf(&[b"end"])
    }
}

macro_rules! unnamed_fields {
    ($($Trait:ident $method:ident),+) => {$(
        impl ser::$Trait for Fields<'_> {
            type Ok = ();
            type Error = Refusal;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
                self.field("", value)
            }

            fn end(self) -> Done {
                self.finish()
            }
        }
    )+};
}

macro_rules! named_fields {
    ($($Trait:ident),+) => {$(
        impl ser::$Trait for Fields<'_> {
            type Ok = ();
            type Error = Refusal;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Done {
                self.field(name, value)
            }

            fn skip_field(&mut self, name: &'static str) -> Done {
                self.shown_bytes = None;
                self.visit.survey.absent_field.get_or_insert((name, self.owner));
                Ok(())
            }

            fn end(self) -> Done {
                self.finish()
            }
        }
    )+};
}

unnamed_fields!(SerializeTuple serialize_element, SerializeTupleStruct serialize_field);
unnamed_fields!(SerializeTupleVariant serialize_field);
named_fields!(SerializeStruct, SerializeStructVariant);
