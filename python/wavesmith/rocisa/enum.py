"""rocisa's enumerations."""

from enum import Enum, IntEnum


class CacheScope(IntEnum):
    """How far a memory access must be coherent."""

    SCOPE_NONE = 0
    SCOPE_CU = 1
    SCOPE_SE = 2
    SCOPE_DEV = 3
    SCOPE_SYS = 4


class TemporalHint(IntEnum):
    """How long data is worth keeping in the caches. Loads and stores have different names for 3 and 7."""

    TH_NONE = -1
    TH_RT = 0
    TH_NT = 1
    TH_HT = 2
    TH_LU = 3
    TH_WB = 3
    TH_NT_RT = 4
    TH_RT_NT = 5
    TH_NT_HT = 6
    TH_NT_WB = 7
    TH_RESERVED = 7


class NonVolatile(IntEnum):
    """`NV` says that no other agent changes the data."""

    NV_NONE = 0
    NV = 1


class SelectBit(IntEnum):
    """The part of a register that an SDWA instruction uses."""

    SEL_NONE = 0
    DWORD = 1
    BYTE_0 = 2
    BYTE_1 = 3
    BYTE_2 = 4
    BYTE_3 = 5
    WORD_0 = 6
    WORD_1 = 7


class UnusedBit(IntEnum):
    """What an SDWA instruction puts in the rest of its result."""

    UNUSED_NONE = 0
    UNUSED_PAD = 1
    UNUSED_SEXT = 2
    UNUSED_PRESERVE = 3


class SignatureValueKind(Enum):
    """How a kernel argument is passed."""

    SIG_VALUE = "by_value"
    SIG_GLOBALBUFFER = "global_buffer"


class InstType(str, Enum):
    """The element types of matrix instructions. A pair names A's, then B's; in it, `B8` is BF8."""

    INST_F16 = "INST_F16"
    INST_BF16 = "INST_BF16"
    INST_F32 = "INST_F32"
    INST_XF32 = "INST_XF32"
    INST_F64 = "INST_F64"
    INST_I8 = "INST_I8"
    INST_U8 = "INST_U8"
    INST_I32 = "INST_I32"
    INST_F8 = "INST_F8"
    INST_BF8 = "INST_BF8"
    INST_F6 = "INST_F6"
    INST_BF6 = "INST_BF6"
    INST_F4 = "INST_F4"
    INST_F8_BF8 = "INST_F8_BF8"
    INST_F8_F6 = "INST_F8_F6"
    INST_F8_B6 = "INST_F8_B6"
    INST_F8_F4 = "INST_F8_F4"
    INST_BF8_F8 = "INST_BF8_F8"
    INST_B8_F6 = "INST_B8_F6"
    INST_B8_B6 = "INST_B8_B6"
    INST_B8_F4 = "INST_B8_F4"
    INST_F6_F8 = "INST_F6_F8"
    INST_F6_B8 = "INST_F6_B8"
    INST_F6_B6 = "INST_F6_B6"
    INST_F6_F4 = "INST_F6_F4"
    INST_B6_F8 = "INST_B6_F8"
    INST_B6_B8 = "INST_B6_B8"
    INST_B6_F6 = "INST_B6_F6"
    INST_B6_F4 = "INST_B6_F4"
    INST_F4_F8 = "INST_F4_F8"
    INST_F4_B8 = "INST_F4_B8"
    INST_F4_F6 = "INST_F4_F6"
    INST_F4_B6 = "INST_F4_B6"
    INST_E8 = "INST_E8"
    INST_E5M3 = "INST_E5M3"
