//! Orders the sections of a loadable object, and gives them addresses and segments.

use object::elf as constants;
use wavesmith_ir::Section;

use crate::elf::{self, Segment};

const PAGE_SIZE: u64 = 4096;
const READ: u32 = constants::PF_R.0;

/// Each but the last is one loaded segment.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Region {
    ReadOnly,
    Code,
    /// Read-only once it is relocated.
    Relocated,
    Writable,
    NotLoaded,
}

fn get_region(section: &elf::Section) -> Region {
    let has = |flag| section.flags & flag != 0;
    match &*section.name {
        _ if !has(Section::ALLOCATED) => Region::NotLoaded,
        _ if has(Section::EXECUTABLE) => Region::Code,
        _ if !has(Section::WRITABLE) => Region::ReadOnly,
        ".dynamic" | ".got" | ".data.rel.ro" | ".init_array" | ".fini_array" | ".relro_padding" => {
            Region::Relocated
        }
        _ => Region::Writable,
    }
}

fn get_sort_key(section: &elf::Section) -> (Region, u8) {
    let within = match (get_region(section), section.kind) {
        (_, constants::SHT_NOTE) => 0,
        (_, constants::SHT_NOBITS) => 4,
        (Region::ReadOnly, constants::SHT_PROGBITS) => 2,
        _ if section.name == ".got" => 3,
        _ => 1,
    };
    (get_region(section), within)
}

/// Returns the program headers.
pub(super) fn assign_addresses(sections: &mut Vec<elf::Section>) -> Vec<Segment> {
    sections.push(elf::Section::new(
        ".relro_padding",
        constants::SHT_NOBITS,
        Section::ALLOCATED | Section::WRITABLE,
        1,
        0,
    ));
    sections.sort_by_key(get_sort_key);
    let headers_size = elf::SEGMENT_SIZE * build_segments(sections, 0).len() as u64;
    let (mut address, mut offset) = (elf::HEADER_SIZE + headers_size, elf::HEADER_SIZE + headers_size);
    let mut previous = Region::ReadOnly;
    // The address minus the file offset, which is constant within a segment.
    let mut shift = 0;
    for section in sections.iter_mut().filter(|section| get_region(section) != Region::NotLoaded) {
        let starts_segment = std::mem::replace(&mut previous, get_region(section)) != get_region(section);
        if starts_segment {
            address = address.next_multiple_of(PAGE_SIZE) + address % PAGE_SIZE;
        }
        address = address.next_multiple_of(section.alignment);
        if starts_segment {
            let modulus = PAGE_SIZE.max(section.alignment);
            shift = (address - offset) / modulus * modulus;
        }
        (section.address, section.offset) = (address, address - shift);
        address += section.size();
        // It occupies only the rest of a page that the next segment skips anyway.
        if section.name == ".relro_padding" {
            section.zeros = address.next_multiple_of(PAGE_SIZE) - address;
        }
        if section.kind != constants::SHT_NOBITS {
            offset = section.offset + section.bytes.len() as u64;
        }
    }
    build_segments(sections, headers_size)
}

fn build_segments(sections: &[elf::Section], headers_size: u64) -> Vec<Segment> {
    let at = elf::HEADER_SIZE;
    let headers = Segment {
        kind: constants::PT_PHDR,
        flags: READ,
        offset: at,
        address: at,
        file_size: headers_size,
        memory_size: headers_size,
        alignment: 8,
    };
    let mut segments = vec![headers];
    let regions = sections.chunk_by(|left, right| get_region(left) == get_region(right));
    for members in regions.clone().filter(|members| get_region(&members[0]) != Region::NotLoaded) {
        let mut segment = create_segment(constants::PT_LOAD, members);
        if get_region(&members[0]) == Region::ReadOnly {
            (segment.file_size, segment.memory_size) =
                (segment.offset + segment.file_size, segment.address + segment.memory_size);
            (segment.offset, segment.address) = (0, 0);
        }
        segments.push(Segment { alignment: segment.alignment.max(PAGE_SIZE), ..segment });
    }
    let of_kind = |kind| {
        sections
            .chunk_by(|left, right| left.kind == right.kind)
            .filter(move |members| members[0].kind == kind && get_region(&members[0]) != Region::NotLoaded)
    };
    segments.extend(
        of_kind(constants::SHT_DYNAMIC).map(|members| create_segment(constants::PT_DYNAMIC, members)),
    );
    let relocated = regions.filter(|members| get_region(&members[0]) == Region::Relocated);
    segments.extend(relocated.map(|members| Segment {
        flags: READ,
        alignment: 1,
        ..create_segment(constants::PT_GNU_RELRO, members)
    }));
    segments.push(Segment {
        kind: constants::PT_GNU_STACK,
        flags: READ | constants::PF_W.0,
        ..Segment::default()
    });
    segments.extend(of_kind(constants::SHT_NOTE).map(|members| create_segment(constants::PT_NOTE, members)));
    segments
}

fn create_segment(kind: constants::ProgramType, members: &[elf::Section]) -> Segment {
    let mut segment = Segment {
        kind,
        flags: READ,
        offset: members[0].offset,
        address: members[0].address,
        ..Segment::default()
    };
    for section in members {
        segment.flags |= if section.flags & Section::WRITABLE != 0 { constants::PF_W.0 } else { 0 };
        segment.flags |= if section.flags & Section::EXECUTABLE != 0 { constants::PF_X.0 } else { 0 };
        segment.alignment = segment.alignment.max(section.alignment);
        segment.memory_size = section.address + section.size() - segment.address;
        if section.kind != constants::SHT_NOBITS {
            segment.file_size = section.offset + section.bytes.len() as u64 - segment.offset;
        }
    }
    segment
}
