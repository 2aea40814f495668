//! Where a PMU keeps a term's bits: `config:0-7,32-35`.

/// The names of the words of an encoding.
pub(super) const CONFIG_WORDS: [&str; 5] = ["config", "config1", "config2", "config3", "config4"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TermFormat {
    pub word: usize,
    mask: u64,
}

impl TermFormat {
    /// The format of a term such as `config1`, which is a whole word.
    pub fn of_word(name: &str) -> Option<Self> {
        let word = CONFIG_WORDS.iter().position(|word| *word == name)?;
        Some(Self {
            word,
            mask: u64::MAX,
        })
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (word, ranges) = text.split_once(':')?;
        let mut mask = 0;
        for range in ranges.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last) = (first.parse::<u32>().ok()?, last.parse::<u32>().ok()?);
            mask |= u64::MAX.checked_shl(first)? & u64::MAX >> 63u32.checked_sub(last)?;
        }
        let word = Self::of_word(word)?.word;
        (mask != 0).then_some(Self { word, mask })
    }

    pub fn max(self) -> u64 {
        u64::MAX >> self.mask.count_zeros()
    }

    /// Spreads `value` over the term's bits, low bits first.
    pub fn spread(self, value: u64) -> u64 {
        let positions = (0..u64::BITS).filter(|position| self.mask >> position & 1 == 1);
        positions
            .enumerate()
            .map(|(bit, position)| (value >> bit & 1) << position)
            .sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_fills_its_ranges_low_bits_first() {
        let event = TermFormat::parse("config:0-7,32-35").unwrap();
        assert_eq!((event.max(), event.spread(0x28f)), (0xfff, 0x2_0000_008f));
        let flag = TermFormat::parse("config2:63").unwrap();
        assert_eq!((flag.word, flag.max(), flag.spread(1)), (2, 1, 1 << 63));
    }

    #[test]
    fn malformed_formats_are_refused() {
        for text in ["", "config", "config:", "config:64", "config:7-0", "x:1"] {
            assert_eq!(TermFormat::parse(text), None, "{text}");
        }
    }
}
