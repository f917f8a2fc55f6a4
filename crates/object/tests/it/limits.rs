//! Limits on the size of objects and on the number of link errors.

use wavesmith_object::{self as object, Linkage};

use crate::{options, read};

#[test]
fn an_object_has_a_limit_on_its_code() {
    let object = object::write(&read("s_endpgm\n.zero 32 << 20"), Linkage::Relocatable).unwrap();
    let errors = object::read("k.o", &object, &options()).map(drop).unwrap_err();
    assert_eq!(errors[0].message, "the object contains more than 32 MiB of code");
}

#[test]
fn nobits_zeros_are_not_stored_in_the_object() {
    let link = |rest: &str| {
        object::write(
            &read(format!(".section a,\"aw\",@nobits\n.zero 1900000000\n{rest}")),
            Linkage::Loadable,
        )
    };
    assert!(link(".section b,\"aw\",@nobits\n.zero 4").unwrap().len() < 1 << 16);
    let errors = link(".section a,\"aw\",@progbits,unique,1\n.byte 1").map(drop).unwrap_err();
    assert!(errors[0].message.contains("256 MiB of `@nobits` data"), "{}", errors[0].message);
}

#[test]
fn errors_in_linking_are_capped_like_those_in_reading() {
    let errors = object::write(&read(".data\n.rept 5000\n.long .\n.endr"), Linkage::Loadable).unwrap_err();
    assert_eq!((errors.len(), errors[0].message.starts_with("the address of `.` ")), (4000, true));
}
