//! Pairs of floating-point instructions that one instruction can stand for, once their constants are folded.
//!
//! Each fold rounds once where the pair rounded twice, so it can change the last bit of a result.

/// If only `consumer` reads the result of `producer`, then `result` can replace the two.
#[derive(Clone, Copy, Debug)]
pub struct Peephole {
    pub producer: Shape,
    pub consumer: Shape,
    pub result: Shape,
}

/// A mnemonic without its type, and its sources. The first two may stand in either order.
pub type Shape = (&'static str, &'static [Term]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    /// Any register or constant.
    X,
    Y,
    /// The producer's result.
    Link,
    /// The producer's constant.
    First,
    /// The consumer's constant.
    Second,
    /// Of the two constants.
    Sum,
    Product,
}

impl Peephole {
    /// Each rule holds for each of these endings of its mnemonics.
    pub const TYPES: [&str; 2] = ["_f32", "_f16"];

    pub const ALL: &[Peephole] = {
        use Term::*;
        &[
            rule(("v_fma", &[X, Y, First]), ("v_add", &[Second, Link]), ("v_fma", &[X, Y, Sum])),
            rule(("v_add", &[First, X]), ("v_add", &[Second, Link]), ("v_add", &[Sum, X])),
            rule(("v_mul", &[First, X]), ("v_mul", &[Second, Link]), ("v_mul", &[Product, X])),
            rule(("v_mul", &[First, X]), ("v_fma", &[Second, Link, Y]), ("v_fma", &[Product, X, Y])),
            rule(("v_add", &[First, X]), ("v_mul", &[Second, Link]), ("v_fma", &[Second, X, Product])),
        ]
    };
}

const fn rule(producer: Shape, consumer: Shape, result: Shape) -> Peephole {
    Peephole { producer, consumer, result }
}
