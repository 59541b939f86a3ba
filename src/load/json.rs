//! Counts the values in JSON without reading them, so that a file with too many costs no memory.

/// Where the value after the first `most` begins, if there is one. Keys count, as they do in `tree`.
pub fn value_after(text: &str, most: usize) -> Option<usize> {
    // With its separator, a value takes two bytes.
    if text.len() <= 2 * most {
        return None;
    }
    let (mut values, mut expects_value, mut in_string) = (0, true, false);
    let mut bytes = text.bytes().enumerate();
    while let Some((offset, byte)) = bytes.next() {
        match byte {
            b'\\' if in_string => drop(bytes.next()),
            _ if in_string => in_string = byte != b'"',
            b' ' | b'\t' | b'\r' | b'\n' | b']' | b'}' => {}
            b',' | b':' => expects_value = true,
            _ => {
                values += usize::from(expects_value);
                if values > most {
                    return Some(offset);
                }
                (expects_value, in_string) = (matches!(byte, b'[' | b'{'), byte == b'"');
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_each_key_and_value_once() {
        let text = r#"{"a,:[": [123, true, {}, [ ], "\\", "\",\"" ], "é": null}"#;
        let starts: Vec<_> = (0..).map_while(|most| value_after(text, most)).map(|at| &text[at..=at]).collect();
        assert_eq!(starts.concat(), r#"{"[1t{["""n"#);
        assert_eq!(value_after("[0,0]", 2), Some(3));
    }
}
