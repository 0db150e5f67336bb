//! JSON with errors that give the path to the bad value, and with bounds on what it allocates.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::numbers::parse_whole;

/// `place` is where `text` stands in its document, and empty for the whole.
pub fn parse<'a, T: Deserialize<'a>>(text: &'a str, place: impl fmt::Display) -> Result<T, String> {
    serde_json::from_str(text).map_err(|plain_error| {
        // Tracking the path is slow, so it is done only now.
        let mut parser = serde_json::Deserializer::from_str(text);
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut parser).err();
        let path = tracked.map(|error| format!("{place}.{}", error.path())).unwrap_or_default();
        let mut problem = plain_error.to_string();
        if !place.to_string().is_empty() {
            problem.truncate(problem.rfind(" at line ").unwrap_or(problem.len()));
        }
        let problem: String = problem.chars().take(300).collect();
        match path.trim_matches(['.', '?']) {
            "" => format!("invalid JSON: {problem}"),
            path => format!("at {path}: {problem}"),
        }
    })
}

/// The keys of the object that `text` starts with. It may be cut off anywhere.
pub fn first_keys(text: &str) -> Vec<String> {
    struct Keys<'a>(&'a mut Vec<String>);

    impl<'de> Visitor<'de> for Keys<'_> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
            while let Some(key) = object.next_key()? {
                self.0.push(key);
                object.next_value::<IgnoredAny>()?;
            }
            Ok(())
        }
    }

    let mut keys = Vec::new();
    let _cut_off = serde_json::Deserializer::from_str(text).deserialize_map(Keys(&mut keys));
    keys
}

/// A whole number, also where it is written as `4096.0` or `"4096"`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Whole<T>(pub T);

impl<'de, T: TryFrom<i128>> Deserialize<'de> for Whole<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = deserializer.deserialize_any(WholeVisitor)?;
        let out_of_range = |_| de::Error::custom(format!("{number} is out of range"));
        T::try_from(number).map(Whole).map_err(out_of_range)
    }
}

struct WholeVisitor;

impl Visitor<'_> for WholeVisitor {
    type Value = i128;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a whole number")
    }

    fn visit_u64<E>(self, number: u64) -> Result<i128, E> {
        Ok(number.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<i128, E> {
        Ok(number.into())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<i128, E> {
        let is_exact = number.fract() == 0.0 && number.abs() < 2f64.powi(53);
        let inexact = || E::custom(format!("{number} isn't exactly a whole number"));
        is_exact.then_some(number as i128).ok_or_else(inexact)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<i128, E> {
        parse_whole(text).map_err(E::custom)
    }
}

/// An array of at most `MAX` items.
#[derive(Debug)]
pub struct AtMost<T, const MAX: usize>(pub Vec<T>);

impl<T, const MAX: usize> Default for AtMost<T, MAX> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>, const MAX: usize> Deserialize<'de> for AtMost<T, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(AtMostVisitor(PhantomData))
    }
}

struct AtMostVisitor<T, const MAX: usize>(PhantomData<T>);

impl<'de, T: Deserialize<'de>, const MAX: usize> Visitor<'de> for AtMostVisitor<T, MAX> {
    type Value = AtMost<T, MAX>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = array.next_element()? {
            if items.len() == MAX {
                return Err(de::Error::custom(format!("more items than the limit of {MAX}")));
            }
            items.push(item);
        }
        Ok(AtMost(items))
    }
}
