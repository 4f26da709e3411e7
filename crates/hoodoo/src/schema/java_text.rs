//! Numbers as Java prints them. Hudi widens floats, and turns numbers into strings, through this text.

use std::fmt::LowerExp;
use std::str::FromStr;

/// `Float.toString`.
pub(super) fn float(value: f32) -> String {
    text(value.into(), value.abs(), f32::MANTISSA_DIGITS)
}

/// `Double.toString`.
pub(super) fn double(value: f64) -> String {
    text(value, value.abs(), f64::MANTISSA_DIGITS)
}

/// `BigDecimal.toString`, from the digits and sign of the unscaled value.
pub(super) fn decimal(unscaled: &str, scale: i8) -> String {
    let (sign, digits) = unscaled.strip_prefix('-').map_or(("", unscaled), |digits| ("-", digits));
    let exponent = digits.len() as i32 - 1 - i32::from(scale);
    match digits.split_at(1) {
        _ if scale <= 0 => unscaled.to_owned(),
        _ if exponent >= -6 => format!("{sign}{}", with_point(digits, exponent)),
        (first, "") => format!("{sign}{first}E{exponent}"),
        (first, rest) => format!("{sign}{first}.{rest}E{exponent}"),
    }
}

fn text(value: f64, magnitude: impl LowerExp + FromStr + PartialEq, mantissa_bits: u32) -> String {
    let sign = if value.is_sign_negative() { "-" } else { "" };
    if value.is_nan() {
        return "NaN".to_owned();
    } else if value.is_infinite() {
        return format!("{sign}Infinity");
    }
    let scientific = match whole_number(value.abs(), mantissa_bits) {
        Some(whole) => format!("{whole:e}"),
        None => shortest(magnitude),
    };
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    let (digits, exponent) = (mantissa.replace('.', ""), exponent.parse().unwrap_or(0));
    let digits = digits.trim_end_matches('0');
    match exponent {
        -3..7 => format!("{sign}{}", with_point(digits, exponent)),
        _ => format!("{sign}{}E{exponent}", with_point(digits, 0)),
    }
}

/// Unlike Rust, Java prints two digits at least (4.9E-324), and rounds a last digit's tie to even.
fn shortest<F: LowerExp + FromStr + PartialEq>(magnitude: F) -> String {
    let shortest = format!("{magnitude:e}");
    let decimals = shortest.find('e').unwrap_or(0).saturating_sub("0.".len()).max(1);
    let nearest = format!("{magnitude:.decimals$e}");
    if nearest.parse().is_ok_and(|parsed: F| parsed == magnitude) { nearest } else { shortest }
}

/// Up to release 18, Java prints a large whole number with more digits than tell it from its neighbours:
/// it rounds off only those that lie wholly below a quarter of their distance.
fn whole_number(magnitude: f64, mantissa_bits: u32) -> Option<u64> {
    let whole = (magnitude < i64::MAX as f64).then_some(magnitude as u64)?;
    let spare_bits = whole.checked_ilog2()?.checked_sub(mantissa_bits)?.saturating_sub(1);
    let unit = 10u64.pow((1u64 << spare_bits).ilog10());
    Some((whole + unit / 2) / unit * unit)
}

/// `digits` with the point placed so that the first is worth ten to the `exponent`, and a digit after it.
fn with_point(digits: &str, exponent: i32) -> String {
    let Ok(whole @ 1..) = usize::try_from(exponent + 1) else {
        return format!("0.{}{digits}", "0".repeat((-exponent - 1) as usize));
    };
    let padded = format!("{digits:0<width$}", width = whole + 1);
    format!("{}.{}", &padded[..whole], &padded[whole..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_print_as_in_java_17() {
        let floats = [0.0, -0.0, 0.1, 100.0, 0.001, 0.0001, 9999999.0, 1e7, 123456792.0, 2147483648.0, 1e-45];
        let expected = "0.0 -0.0 0.1 100.0 0.001 1.0E-4 9999999.0 1.0E7 1.23456792E8 2.14748365E9 1.4E-45";
        assert_eq!(floats.map(float).join(" "), expected);
        assert_eq!(float(1235667.0 + 0.25), "1235667.2");
        let doubles = [f64::NAN, f64::NEG_INFINITY, f64::MAX, 5e-324, -12.5, 1e10];
        let expected = "NaN -Infinity 1.7976931348623157E308 4.9E-324 -12.5 1.0E10";
        assert_eq!(doubles.map(double).join(" "), expected);
    }

    #[test]
    fn only_very_small_decimals_get_an_exponent() {
        let decimals = [("-125", 2), ("7", 0), ("0", 2), ("1", 6), ("1", 7), ("-12", 9), ("0", 10)];
        let texts = decimals.map(|(unscaled, scale)| decimal(unscaled, scale));
        assert_eq!(texts.join(" "), "-1.25 7 0.00 0.000001 1E-7 -1.2E-8 0E-10");
    }
}
