//! What the name and the layout of a Rust type tell about it, where serde's data model tells nothing.
//!
//! Serde shows a `Vec` and a `HashSet` alike. The text of a type's name is not guaranteed, so a name that is not
//! recognised here only leads to a slower check or to a refusal.

use std::any::type_name;

/// Collections that compare equal whatever order they yield their items in, in `std` and in common crates.
const UNORDERED: [&str; 6] = ["HashMap", "HashSet", "IndexMap", "IndexSet", "DashMap", "DashSet"];

/// Pointers that serde writes as what they point to.
const POINTERS: [&str; 5] =
    ["&", "alloc::boxed::Box<", "alloc::sync::Arc<", "alloc::rc::Rc<", "alloc::borrow::Cow<"];

/// The struct in which a derived `Serialize` wraps a field that has `serialize_with`.
const FIELD_WRAPPER: &str = "__SerializeWith";

/// The type of a value that is being serialised.
#[derive(Clone, Copy)]
pub struct RustType {
    name: &'static str,
    size: usize,
    align: usize,
    needs_drop: bool,
}

impl RustType {
    #[inline]
    pub fn of<T: ?Sized>(value: &T) -> RustType {
        let (size, align) = (size_of_val(value), align_of_val(value));
        RustType { name: type_name::<T>(), size, align, needs_drop: std::mem::needs_drop::<T>() }
    }

    /// Returns the full name of what the type points to, or its own if it is no pointer.
    fn pointee(self) -> &'static str {
        let mut name = self.name;
        while let Some(rest) = POINTERS.iter().find_map(|pointer| name.strip_prefix(pointer)) {
            name = rest.strip_prefix("'_, ").unwrap_or(rest);
        }
        name
    }

    /// Returns the name without pointers, modules and parameters.
    pub fn name(self) -> &'static str {
        let name = self.pointee();
        let end = name.bytes().position(|byte| matches!(byte, b'<' | b'>')).unwrap_or(name.len());
        let start = name[..end].bytes().rposition(|byte| byte == b':').map_or(0, |colon| colon + 1);
        &name[start..end]
    }

    /// Whether this is the struct that serde calls `name`, and no pointer to it.
    pub fn is_named(self, name: &str) -> bool {
        self.pointee().len() == self.name.len() && self.name() == name
    }

    pub fn is_unordered(self) -> bool {
        !self.is_ordered_std() && UNORDERED.iter().any(|collection| self.name().ends_with(collection))
    }

    /// Whether this is a string, a slice or one of the standard collections that need no hasher.
    fn is_ordered_std(self) -> bool {
        let name = self.pointee();
        name.starts_with("alloc::") || name.starts_with('[') || name == "str" || name.starts_with("str>")
    }

    /// Whether a string or collection that this type writes could have its order from a hash table. A type that
    /// owns and borrows nothing, such as a UUID, holds none.
    pub fn may_wrap_hash_table(self) -> bool {
        !self.is_ordered_std() && (self.needs_drop || self.name.starts_with('&') || self.is_field_wrapper())
    }

    fn is_field_wrapper(self) -> bool {
        self.name.contains(FIELD_WRAPPER)
    }

    /// Returns the bytes that a field of this type takes in its struct, unless the type only stands in for the field.
    pub fn field_size(self) -> Option<usize> {
        (!self.is_field_wrapper()).then_some(self.size)
    }

    /// Whether the struct takes more memory than fields of so many bytes and the padding after them.
    pub fn is_larger_than_fields(self, bytes: usize) -> bool {
        self.size > bytes.next_multiple_of(self.align)
    }
}
