//! Rows in the binary form of PostgreSQL's `COPY`, byte for byte as the server would send them.

use engine::{
    FieldType,
    arrow::{
        array::{Array, ArrayRef, AsArray},
        datatypes::{
            Date32Type, Decimal128Type, Float64Type, Int64Type, Time64MicrosecondType,
            TimestampMicrosecondType,
        },
    },
};

pub const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub const TRAILER: &[u8] = &[0xff, 0xff];

/// PostgreSQL counts from 2000, and Arrow from 1970.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;

type Cells<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

pub struct Encoder<'a>(Vec<(&'a ArrayRef, Cells<'a>)>);

impl<'a> Encoder<'a> {
    pub fn new(columns: &'a [ArrayRef], types: impl Iterator<Item = FieldType>) -> Self {
        Self(
            columns
                .iter()
                .zip(types)
                .map(|(values, field_type)| (values, cells(values, field_type)))
                .collect(),
        )
    }

    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        out.extend((self.0.len() as i16).to_be_bytes());
        for (values, write) in &self.0 {
            if values.is_null(row) { out.extend((-1_i32).to_be_bytes()) } else { write(row, out) }
        }
    }
}

fn cell(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend((bytes.len() as i32).to_be_bytes());
    out.extend_from_slice(bytes);
}

fn cells(values: &ArrayRef, field_type: FieldType) -> Cells<'_> {
    fn fixed<'a, T: Copy, const N: usize>(values: &'a [T], bytes: fn(T) -> [u8; N]) -> Cells<'a> {
        Box::new(move |row, out| cell(&bytes(values[row]), out))
    }
    match field_type {
        FieldType::Text => {
            let values = values.as_string_view();
            Box::new(|row, out| cell(values.value(row).as_bytes(), out))
        }
        FieldType::Bool => {
            let values = values.as_boolean();
            Box::new(|row, out| cell(&[values.value(row).into()], out))
        }
        FieldType::Decimal { scale, .. } => {
            let values = values.as_primitive::<Decimal128Type>();
            Box::new(move |row, out| numeric(values.value(row), scale, out))
        }
        FieldType::Int => fixed(values.as_primitive::<Int64Type>().values(), i64::to_be_bytes),
        FieldType::Float => fixed(values.as_primitive::<Float64Type>().values(), f64::to_be_bytes),
        FieldType::Time => fixed(values.as_primitive::<Time64MicrosecondType>().values(), i64::to_be_bytes),
        FieldType::Date => fixed(values.as_primitive::<Date32Type>().values(), |days| {
            days.saturating_sub(EPOCH_DAYS).to_be_bytes()
        }),
        FieldType::Timestamp => fixed(values.as_primitive::<TimestampMicrosecondType>().values(), |micros| {
            micros.saturating_sub(EPOCH_MICROS).to_be_bytes()
        }),
    }
}

/// A numeric is digits of base 10,000 that are aligned on the point, with no zeros at either end.
fn numeric(unscaled: i128, scale: u8, out: &mut Vec<u8>) {
    const BASE: u128 = 10_000;
    // The lowest first. It has only the decimals that are left over, and is padded to four.
    let (mut digits, mut count) = ([0_u16; 11], 1);
    let left_over = 10_u128.pow(u32::from(scale % 4));
    let mut rest = unscaled.unsigned_abs();
    digits[0] = (rest % left_over * (BASE / left_over)) as u16;
    rest /= left_over;
    while rest > 0 {
        (digits[count], count, rest) = ((rest % BASE) as u16, count + 1, rest / BASE);
    }
    let lowest = digits.iter().position(|digit| *digit != 0).unwrap_or(count);
    let weight = if unscaled == 0 { 0 } else { count as i16 - 2 - i16::from(scale / 4) };
    let head = [(count - lowest) as u16, weight as u16, if unscaled < 0 { 0x4000 } else { 0 }, scale.into()];
    out.extend((2 * (head.len() + count - lowest) as i32).to_be_bytes());
    head.iter().chain(digits[lowest..count].iter().rev()).for_each(|word| out.extend(word.to_be_bytes()));
}
