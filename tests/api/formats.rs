//! JSON, MessagePack and bincode, and types that borrow from the map.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ffi::CString;

use mdbx_store::codec::{
    Bincode, Borrowed, Borrowing, Bytes, Codec, Json, MessagePack, Scratch, Serde, Unchecked,
};
use mdbx_store::{ErrorKind, Result, TableDef};
use serde::{Deserialize, Serialize};

use crate::fixture::{BLOBS, Db, assert_fails};

fn encode<C: Codec>(item: C::In<'_>) -> Result<Vec<u8>> {
    Ok(C::encode(&item, &mut Scratch::new())?.to_vec())
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Role {
    Guest,
    Admin { level: i16 },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct User {
    name: String,
    roles: Vec<Role>,
    age: Option<u32>,
}

fn ada() -> User {
    User { name: "Ada".into(), roles: vec![Role::Guest, Role::Admin { level: -2 }], age: Some(300) }
}

/// These three are what heed-types 0.21 writes for [`ada`].
const JSON: &[u8] = br#"{"name":"Ada","roles":["Guest",{"Admin":{"level":-2}}],"age":300}"#;
const BINCODE: &[u8] = b"\x03\0\0\0\0\0\0\0Ada\x02\0\0\0\0\0\0\0\0\0\0\0\x01\0\0\0\xfe\xff\x01\x2c\x01\0\0";
const ARRAYS: &[u8] = b"\x93\xa3Ada\x92\xa5Guest\x81\xa5Admin\x91\xfe\xcd\x01\x2c";

#[test]
fn encodings_are_frozen_and_read_what_heed_wrote() -> Result<()> {
    let named = b"\x83\xa4name\xa3Ada\xa5roles\x92\xa5Guest\x81\xa5Admin\x81\xa5level\xfe\xa3age\xcd\x01\x2c";
    assert_eq!(encode::<Json<User>>(&ada())?, JSON);
    assert_eq!(encode::<Bincode<User>>(&ada())?, BINCODE);
    assert_eq!(encode::<MessagePack<User>>(&ada())?, named);
    assert_eq!(Json::<User>::decode(JSON)?, ada());
    assert_eq!(Bincode::<User>::decode(BINCODE)?, ada());
    assert_eq!(Bincode::<String>::decode(BINCODE)?, "Ada");
    assert_eq!(MessagePack::<User>::decode(named)?, ada());
    assert_eq!(MessagePack::<User>::decode(ARRAYS)?, ada());
    Ok(())
}

#[test]
fn bytes_that_are_cut_short_or_claim_a_huge_length_are_refused() {
    (0..JSON.len()).for_each(|len| assert!(Json::<User>::decode(&JSON[..len]).is_err()));
    (0..BINCODE.len()).for_each(|len| assert!(Bincode::<User>::decode(&BINCODE[..len]).is_err()));
    (0..ARRAYS.len()).for_each(|len| assert!(MessagePack::<User>::decode(&ARRAYS[..len]).is_err()));
    assert_fails!(Bincode::<String>::decode(&[0x7f; 9]), ErrorKind::Codec(_));
    assert_fails!(Bincode::<Vec<u64>>::decode(&[0x7f; 9]), ErrorKind::Codec(_));
    assert_fails!(MessagePack::<Vec<u64>>::decode(b"\xdd\xff\xff\xff\xff"), ErrorKind::Codec(_));
}

#[test]
fn a_record_with_named_fields_gains_and_loses_them() -> Result<()> {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Later {
        #[serde(default)]
        visits: u64,
        email: Option<String>,
        name: String,
    }
    let later = Later { visits: 0, email: None, name: "Ada".into() };
    assert_eq!(Json::<Later>::decode(&encode::<Json<User>>(&ada())?)?, later);
    assert_eq!(MessagePack::<Later>::decode(&encode::<MessagePack<User>>(&ada())?)?, later);
    Ok(())
}

#[test]
fn formats_that_describe_themselves_take_what_the_others_refuse() -> Result<()> {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Loose {
        Number(u8),
        Text(String),
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Open {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<String>,
        #[serde(flatten)]
        rest: HashMap<String, Loose>,
    }
    let loose = |n: u8| if n < 10 { Loose::Number(n) } else { Loose::Text(n.to_string()) };
    let item = Open { note: None, rest: (0..20).map(|n| (n.to_string(), loose(n))).collect() };
    assert_eq!(Json::<Open>::decode(&encode::<Json<Open>>(&item)?)?, item);
    assert_eq!(MessagePack::<Open>::decode(&encode::<MessagePack<Open>>(&item)?)?, item);
    assert_fails!(encode::<Bincode<Open>>(&item), ErrorKind::Codec(_));
    Ok(())
}

#[test]
fn json_keeps_every_bit_of_a_finite_float() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    for item in
        std::iter::repeat_with(|| (f64::from_bits(rng.u64(..)), f32::from_bits(rng.u32(..)))).take(2000)
    {
        if item.0.is_finite() && item.1.is_finite() {
            assert_eq!(Json::<(f64, f32)>::decode(&encode::<Json<(f64, f32)>>(&item)?)?, item);
        }
    }
    Ok(())
}

#[test]
fn what_would_not_read_back_is_refused() {
    #[derive(PartialEq, Serialize, Deserialize)]
    struct Sparse {
        #[serde(skip_serializing_if = "Option::is_none")]
        first: Option<u8>,
        second: u8,
    }
    for result in [
        encode::<Json<f64>>(&f64::NAN),
        encode::<Json<Option<f64>>>(&Some(f64::INFINITY)),
        encode::<Json<Option<Option<u8>>>>(&Some(None)),
        encode::<MessagePack<Option<Option<u8>>>>(&Some(None)),
        encode::<Bincode<Sparse>>(&Sparse { first: None, second: 0 }),
        encode::<Json<Borrowed<Page>>>(&Page { title: "a \"quoted\" word", body: "".into() }),
    ] {
        let message = assert_fails!(result, ErrorKind::Codec(_));
        assert!(
            message.contains("would not read back")
                && message.contains("`Unchecked`")
                && message.matches("codec").count() == 1,
            "{message}"
        );
    }
    assert_fails!(encode::<Json<BTreeMap<(u8, u8), u8>>>(&[((1, 2), 3)].into()), ErrorKind::Codec(_));
}

#[test]
fn an_untagged_variant_that_an_earlier_one_would_take_is_refused() -> Result<()> {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Id {
        Short(u8),
        Signed(i64),
        Long(u64),
        Text(String),
        Raw(CString),
    }
    for item in [Id::Short(5), Id::Signed(-5), Id::Signed(256), Id::Long(u64::MAX), Id::Text("a".into())] {
        assert_eq!(Json::<Id>::decode(&encode::<Json<Id>>(&item)?)?, item);
        assert_eq!(MessagePack::<Id>::decode(&encode::<MessagePack<Id>>(&item)?)?, item);
    }
    for item in [Id::Signed(5), Id::Long(5), Id::Long(256)] {
        assert_fails!(encode::<Json<Id>>(&item), ErrorKind::Codec(_));
        assert_fails!(encode::<MessagePack<Id>>(&item), ErrorKind::Codec(_));
    }
    // Bytes that are valid text are read as text.
    assert_fails!(encode::<MessagePack<Id>>(&Id::Raw(c"a".into())), ErrorKind::Codec(_));
    encode::<MessagePack<Id>>(&Id::Raw(c"\xff".into())).map(drop)
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Page<'a> {
    title: &'a str,
    #[serde(borrow)]
    body: Cow<'a, str>,
}

impl Borrowing for Page<'static> {
    type For<'a> = Page<'a>;

    fn shorten<'a>(page: &'a Page<'_>) -> &'a Page<'a> {
        page
    }
}

#[test]
fn a_borrowing_type_points_into_the_map_in_every_format() -> Result<()> {
    macro_rules! check {
        ($($Format:ident),+) => {$({
            const PAGES: TableDef<u64, $Format<Borrowed<Page>>> = BLOBS.cast();
            let (db, title) = (Db::new(), String::from("Home"));
            let page = Page { title: &title, body: "one\ntwo".into() };
            db.batch(|txn| txn.table_mut(PAGES)?.put(1, &page))?;

            let txn = db.read()?;
            let (found, stored) = (txn.table(PAGES)?.get(1)?.unwrap(), txn.table(PAGES.cast::<u64, Bytes>())?.get(1)?);
            assert_eq!(found, page);
            assert_eq!(encode::<Unchecked<$Format<Borrowed<Page>>>>(&page)?, stored.unwrap());
            assert!(stored.unwrap().as_ptr_range().contains(&found.title.as_ptr()));
        })+};
    }
    check!(Serde, Json, MessagePack, Bincode);
    Ok(())
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Contact {
    Email(String),
    Phone(String),
}

#[test]
fn untagged_variants_that_show_the_same_are_told_apart() -> Result<()> {
    #[derive(PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Tags {
        Set(std::collections::BTreeSet<String>),
        Ranked(Vec<String>),
    }
    let phone = || Contact::Phone("555".into());
    encode::<Json<Contact>>(&Contact::Email("555".into()))?;
    assert_fails!(encode::<Json<Contact>>(&phone()), ErrorKind::Codec(_));
    assert_fails!(
        encode::<MessagePack<Tags>>(&Tags::Ranked(vec!["z".into(), "a".into()])),
        ErrorKind::Codec(_)
    );
    let message =
        assert_fails!(encode::<MessagePack<(f64, Contact)>>(&(f64::NAN, phone())), ErrorKind::Codec(_));
    assert!(message.contains("NaN") && message.contains("`Unchecked`"), "{message}");
    #[derive(PartialEq, Serialize, Deserialize)]
    struct Sparse {
        #[serde(default, skip_serializing_if = "is_blank")]
        note: String,
    }
    fn is_blank(note: &str) -> bool {
        note.trim().is_empty()
    }
    let lossy = (f64::NAN, Sparse { note: " ".into() });
    assert!(
        assert_fails!(encode::<MessagePack<(f64, Sparse)>>(&lossy), ErrorKind::Codec(_)).contains("`note`")
    );
    encode::<MessagePack<(f64, User)>>(&(f64::NAN, ada())).map(drop)
}

#[test]
fn a_borrowing_type_is_compared_exactly() {
    #[derive(PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Name<'a> {
        Given(&'a str),
        Family(&'a str),
    }
    impl Borrowing for Name<'static> {
        type For<'a> = Name<'a>;

        fn shorten<'a>(name: &'a Name<'_>) -> &'a Name<'a> {
            name
        }
    }
    assert!(encode::<Json<Borrowed<Name>>>(&Name::Given("Ada")).is_ok());
    assert_fails!(encode::<Json<Borrowed<Name>>>(&Name::Family("Ada")), ErrorKind::Codec(_));
}

#[test]
fn a_key_does_not_find_or_delete_another_with_the_same_bytes() -> Result<()> {
    let db = Db::new();
    let mut txn = db.write()?;
    let mut table = txn.table_mut(TableDef::<Json<Contact>, u8>::new("t"))?;
    table.put(&Contact::Email("555".into()), 1)?;
    assert_fails!(table.get(&Contact::Phone("555".into())), ErrorKind::Codec(_));
    assert_fails!(table.delete(&Contact::Phone("555".into())), ErrorKind::Codec(_));
    assert_eq!(table.len(), 1);
    Ok(())
}
