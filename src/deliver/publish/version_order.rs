//! The order of versions by which `systemd-sysupdate` picks the newest: the UAPI Version Format.

/// The variants are in ascending order, so `1~rc1 < 1 < 1-1 < 1.1 < 1a`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Segment<'a> {
    Tilde,
    End,
    Dash,
    Dot,
    Letters(&'a str),
    /// Without leading zeros, the longer number is the greater one.
    Number {
        length: usize,
        digits: &'a str,
    },
}

/// Returns a key by which versions sort from the oldest to the newest.
pub fn rank(version: &str) -> impl Ord + '_ {
    let mut segments = Vec::new();
    let mut rest = version;
    while let Some(first) = rest.chars().next() {
        let after = if first.is_ascii_digit() {
            rest.trim_start_matches(|c: char| c.is_ascii_digit())
        } else if first.is_ascii_alphabetic() {
            rest.trim_start_matches(|c: char| c.is_ascii_alphabetic())
        } else {
            &rest[first.len_utf8()..]
        };
        let text = &rest[..rest.len() - after.len()];
        match first {
            '~' => segments.push(Segment::Tilde),
            '-' => segments.push(Segment::Dash),
            '.' => segments.push(Segment::Dot),
            'a'..='z' | 'A'..='Z' => segments.push(Segment::Letters(text)),
            '0'..='9' => {
                let digits = text.trim_start_matches('0');
                let length = digits.len();
                segments.push(Segment::Number { length, digits });
            }
            // Any other character only separates two segments.
            _ => {}
        }
        rest = after;
    }
    segments.push(Segment::End);
    segments
}

#[cfg(test)]
mod tests {
    use super::rank;

    #[test]
    fn versions_sort_as_systemd_sorts_them() {
        let ascending = [
            "1.9", "1.10", "2~rc1", "2", "2-a", "2-1", "2-1.1", "2.a", "2.1", "2a", "2+1", "010",
        ];
        for pair in ascending.windows(2) {
            assert!(rank(pair[0]) < rank(pair[1]), "{pair:?}");
        }
        assert!(rank("1_2") == rank("1+02"));
    }
}
