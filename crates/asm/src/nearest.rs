//! Finds the name with the smallest edit distance to a misspelt one.

const MAX_EDIT_DISTANCE: usize = 3;

/// The candidate with the smallest edit distance to `token`, if that is small for its length.
pub(crate) fn find_nearest<'a>(token: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let max_distance = MAX_EDIT_DISTANCE.min(token.len() / 3);
    let mut letters = [0u8; 64];
    let slot = |byte: u8| usize::from(byte.wrapping_sub(b'0') % 64);
    token.bytes().for_each(|byte| letters[slot(byte)] = letters[slot(byte)].saturating_add(1));
    // Each letter that only one of the two has costs an edit, and counting those is far cheaper than the distance.
    let may_be_close = |candidate: &&str| {
        let mut unused = letters;
        let mut take =
            |byte| unused[slot(byte)].checked_sub(1).map(|left| unused[slot(byte)] = left).is_some();
        candidate.len().abs_diff(token.len()) <= max_distance
            && candidate
                .bytes()
                .filter(|&byte| !take(byte))
                .nth(max_distance.min(max_distance + candidate.len() - token.len()))
                .is_none()
    };
    let closest =
        candidates.filter(may_be_close).map(|candidate| (strsim::osa_distance(token, candidate), candidate));
    closest.min().filter(|&(edits, _)| edits <= max_distance).map(|(_, candidate)| candidate)
}
