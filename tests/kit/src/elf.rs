//! Writes dynamic ELF files for amd64 that have headers and no code.

pub const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";

#[derive(Default)]
pub struct Elf<'a> {
    pub interpreter: Option<&'a str>,
    /// Each library, and a symbol version that is needed of it.
    pub needs: &'a [(&'a str, Option<&'a str>)],
    pub defines: &'a [&'a str],
    pub rpath: Option<&'a str>,
    pub runpath: Option<&'a str>,
}

/// Little-endian numbers, each with its size in bytes.
fn pack(fields: &[(usize, usize)]) -> Vec<u8> {
    let bytes = |&(value, size): &(usize, usize)| (value as u64).to_le_bytes()[..size].to_vec();
    fields.iter().flat_map(bytes).collect()
}

impl<'a> Elf<'a> {
    pub fn program(needs: &'a [(&'a str, Option<&'a str>)]) -> Self {
        let interpreter = Some(LOADER);
        Self {
            interpreter,
            ..Self::library(needs)
        }
    }

    pub fn library(needs: &'a [(&'a str, Option<&'a str>)]) -> Self {
        Self {
            needs,
            ..Self::default()
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        const ADDRESS: usize = 0x40_0000;
        const HEADERS: usize = 64 + 3 * 56;
        let mut strings = vec![0];
        let mut string = |text: &str| {
            strings.extend(text.bytes().chain([0]));
            strings.len() - text.len() - 1
        };
        let interpreter = self.interpreter.map(|path| (string(path), path.len() + 1));

        let mut dynamic: Vec<_> = self.needs.iter().map(|need| (1, string(need.0))).collect();
        dynamic.extend(self.rpath.map(|list| (15, string(list))));
        dynamic.extend(self.runpath.map(|list| (29, string(list))));
        let mut tables = Vec::new();
        let needs: Vec<_> = self
            .needs
            .iter()
            .filter_map(|need| Some((need.0, need.1?)))
            .collect();
        dynamic.extend((!needs.is_empty()).then_some((0x6fff_fffe, ADDRESS + HEADERS)));
        for (index, (library, version)) in needs.iter().enumerate() {
            let next = if index + 1 < needs.len() { 32 } else { 0 };
            tables.extend(pack(&[
                (1, 2),
                (1, 2),
                (string(library), 4),
                (16, 4),
                (next, 4),
            ]));
            tables.extend(pack(&[(0, 8), (string(version), 4), (0, 4)]));
        }
        let start = ADDRESS + HEADERS + tables.len();
        dynamic.extend((!self.defines.is_empty()).then_some((0x6fff_fffc, start)));
        for (index, version) in self.defines.iter().enumerate() {
            let next = if index + 1 < self.defines.len() {
                32
            } else {
                0
            };
            tables.extend(pack(&[(1, 6), (1, 2), (0, 4), (20, 4), (next, 4)]));
            tables.extend(pack(&[(string(version), 4), (0, 8)]));
        }

        let dynamic_at = HEADERS + tables.len();
        let strings_at = dynamic_at + 16 * (dynamic.len() + 2);
        dynamic.extend([(5, ADDRESS + strings_at), (0, 0)]);
        let segment = |kind, offset, size| {
            let address = ADDRESS + offset;
            pack(&[
                (kind, 8),
                (offset, 8),
                (address, 8),
                (address, 8),
                (size, 8),
                (size, 8),
                (1, 8),
            ])
        };
        [
            b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec(),
            pack(&[(3, 2), (62, 2), (1, 4), (0, 8), (64, 8), (0, 8), (0, 4)]),
            pack(&[(64, 2), (56, 2), (3, 2), (0, 6)]),
            segment(1, 0, strings_at + strings.len()),
            segment(2, dynamic_at, strings_at - dynamic_at),
            interpreter.map_or(segment(0, 0, 0), |(at, size)| {
                segment(3, strings_at + at, size)
            }),
            tables,
            dynamic
                .iter()
                .flat_map(|&(tag, value)| pack(&[(tag, 8), (value, 8)]))
                .collect(),
            strings,
        ]
        .concat()
    }
}
