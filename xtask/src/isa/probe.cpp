// Prints what LLVM knows about every opcode of one AMD GPU: probe CPU FEATURES.
//
// It only reports; the Rust side draws the conclusions. Fields are separated by tabs:
//   mnemonic  TEXT                      any generation's, as a candidate for an alias
//   class     ID  REGISTER...
//   opcode    NAME  HEX  LATENCY  BUSY  DEFS  USES  WRITES  TEXT
//   operand   NAME-ID  TYPE  CLASS  TIED-TO
//   flip      BIT  OPCODE  OPERAND:XOR...  TEXT     what the encoding becomes with one bit inverted
//   crowded   TEXT                      with many modifiers set

#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCCodeEmitter.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCDisassembler/MCDisassembler.h"
#include "llvm/MC/MCFixup.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCInstPrinter.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/MCTargetOptions.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/raw_ostream.h"
#include <array>
#include <csetjmp>
#include <csignal>
#include <deque>
#include <set>

using namespace llvm;

extern "C" void LLVMInitializeAMDGPUTargetInfo(), LLVMInitializeAMDGPUTargetMC(),
    LLVMInitializeAMDGPUDisassembler();

// The AMDGPU headers are not installed, but its static libraries are.
namespace llvm::AMDGPU {
enum class OpName : uint8_t;
OpName getOperandIdxName(uint16_t Opcode, int16_t Index);
} // namespace llvm::AMDGPU
namespace llvm {
struct AMDGPUInstPrinter {
  static const char *getRegisterName(MCRegister);
};
} // namespace llvm

using Bytes = std::array<uint8_t, 32>;

struct Decoded {
  MCInst inst;
  uint64_t size = 0;
  std::string text;
};

static const MCInstrInfo *instrs;
static const MCRegisterInfo *registers;
static const MCSubtargetInfo *subtarget;
static MCDisassembler *disassembler;
static MCInstPrinter *printer;
static MCCodeEmitter *emitter;

// LLVM's printer and encoder crash on a few operand values, which then count as invalid.
static sigjmp_buf recovery;
template <class Action> static bool survives(Action action) {
  if (sigsetjmp(recovery, 0))
    return false;
  return action();
}

static bool decode(const Bytes &bytes, Decoded &out) {
  return survives([&] {
    if (disassembler->getInstruction(out.inst, out.size, bytes, 0, nulls()) == MCDisassembler::Fail)
      return false;
    raw_string_ostream stream(out.text);
    printer->printInst(&out.inst, 0, "", *subtarget, stream);
    std::replace_if(out.text.begin(), out.text.end(), [](char c) { return c < ' '; }, ' ');
    return true;
  });
}

static int registerClass(const MCOperandInfo &operand) {
  return instrs->getOpRegClassID(operand, subtarget->getHwMode(MCSubtargetInfo::HwMode_RegInfo));
}

// The register of a class that encodes as zero, VGPRs first.
static MCRegister plainRegister(int id) {
  const MCRegisterClass &members = registers->getRegClass(id);
  for (StringRef prefix : {"v0", "v[0:", "s0", "s[0:", "a0", "a[0:"})
    for (MCRegister member : members)
      if (StringRef(AMDGPUInstPrinter::getRegisterName(member)).starts_with(prefix))
        return member;
  return members.getRegister(0);
}

static bool encode(const MCInst &inst, Bytes &bytes) {
  return survives([&] {
    SmallVector<char, 32> code;
    SmallVector<MCFixup> fixups;
    emitter->encodeInstruction(inst, code, fixups, *subtarget);
    bytes.fill(0);
    std::copy(code.begin(), code.end(), bytes.begin());
    return true;
  });
}

static MCInst plainInstruction(unsigned opcode) {
  static std::vector<MCRegister> plain(registers->getNumRegClasses());
  MCInst inst;
  inst.setOpcode(opcode);
  for (const MCOperandInfo &operand : instrs->get(opcode).operands()) {
    int id = registerClass(operand);
    if (id >= 0 && !plain[id])
      plain[id] = plainRegister(id);
    inst.addOperand(id < 0 ? MCOperand::createImm(0) : MCOperand::createReg(plain[id]));
  }
  const int dpp8Marker = 0xe9;
  if (instrs->getName(opcode).contains("dpp8") && inst.size() && (inst.end() - 1)->isImm())
    (inst.end() - 1)->setImm(dpp8Marker);
  return inst;
}

static bool decodesTo(const Bytes &bytes, unsigned opcode) {
  Decoded decoded;
  return decode(bytes, decoded) && decoded.inst.getOpcode() == opcode;
}

static const MCSchedClassDesc &schedulingClass(const MCInst &inst) {
  const MCSchedModel &model = subtarget->getSchedModel();
  unsigned id = instrs->get(inst.getOpcode()).getSchedClass();
  while (id && model.getSchedClassDesc(id)->isVariant())
    id = subtarget->resolveVariantSchedClass(id, &inst, instrs, model.getProcessorID());
  return *model.getSchedClassDesc(id);
}

// As llvm-mca prints it.
static int latency(const MCSchedClassDesc &timing) {
  return MCSchedModel::computeInstrLatency(*subtarget, timing) +
         MCSchedModel::getForwardingDelayCycles(subtarget->getReadAdvanceEntries(timing));
}

static void printRegisters(ArrayRef<MCPhysReg> list) {
  outs() << '\t';
  for (MCPhysReg reg : list)
    outs() << registers->getName(reg) << ' ';
}

static void printOpcode(const Bytes &bytes, const Decoded &base) {
  unsigned opcode = base.inst.getOpcode();
  const MCInstrDesc &desc = instrs->get(opcode);
  const MCSchedClassDesc &timing = schedulingClass(base.inst);
  outs() << "opcode\t" << instrs->getName(opcode) << '\t' << toHex(ArrayRef(bytes.data(), base.size)) << '\t'
         << (timing.isValid() ? latency(timing) : 1) << '\t'
         << (timing.isValid() ? int(MCSchedModel::getReciprocalThroughput(*subtarget, timing)) : 1) << '\t'
         << desc.getNumDefs();
  printRegisters(desc.implicit_uses());
  printRegisters(desc.implicit_defs());
  outs() << '\t' << base.text << '\n';
  for (unsigned index = 0; index < desc.getNumOperands(); ++index)
    outs() << "operand\t" << int(AMDGPU::getOperandIdxName(opcode, index)) << '\t'
           << int(desc.operands()[index].OperandType) << '\t' << registerClass(desc.operands()[index]) << '\t'
           << desc.getOperandConstraint(index, MCOI::TIED_TO) << '\n';
}

static void printFlip(unsigned bit, const MCInst &base, const Decoded &flipped) {
  outs() << "flip\t" << bit << '\t' << instrs->getName(flipped.inst.getOpcode()) << '\t';
  for (unsigned index = 0; index < std::min(base.size(), flipped.inst.size()); ++index) {
    const MCOperand &was = base.getOperand(index), &is = flipped.inst.getOperand(index);
    if (was.isImm() && is.isImm()) {
      if (was.getImm() != is.getImm())
        outs() << index << ':' << uint64_t(was.getImm() ^ is.getImm()) << ' ';
    } else if (!(was.isReg() && is.isReg() && was.getReg() == is.getReg()) && !(was.isExpr() && is.isExpr())) {
      outs() << index << ":0 ";
    }
  }
  outs() << '\t' << flipped.text << '\n';
}

static void printClassesAndMnemonics() {
  for (const MCRegisterClass &members : registers->regclasses()) {
    outs() << "class\t" << members.getID();
    for (MCRegister member : members)
      outs() << '\t' << AMDGPUInstPrinter::getRegisterName(member);
    outs() << '\n';
  }
  std::set<std::string> mnemonics;
  for (unsigned opcode = 0; opcode < instrs->getNumOpcodes(); ++opcode) {
    MCInst inst;
    inst.setOpcode(opcode);
    if (const char *text = printer->getMnemonic(inst).first)
      mnemonics.insert(StringRef(text).take_while([](char c) { return isAlnum(c) || c == '_'; }).str());
    if (instrs->get(opcode).isPseudo())
      mnemonics.insert(instrs->getName(opcode).lower());
  }
  for (const std::string &mnemonic : mnemonics)
    outs() << "mnemonic\t" << mnemonic << '\n';
}

// Returns the text with as many modifiers set as go together, which shows their order.
template <class Visit> static std::string forEachFlip(const Bytes &bytes, const Decoded &base, Visit visit) {
  Bytes crowded = bytes;
  std::string text = base.text;
  for (unsigned bit = 0; bit < base.size * 8; ++bit) {
    Bytes other = bytes, more = crowded;
    other[bit / 8] ^= 1 << bit % 8;
    more[bit / 8] ^= 1 << bit % 8;
    Decoded flipped, longer;
    if (decode(other, flipped))
      visit(bit, other, flipped);
    if (decode(more, longer) && longer.size == base.size && StringRef(longer.text).count(' ') > StringRef(text).count(' ') &&
        !StringRef(longer.text).contains("/*") == !StringRef(base.text).contains("/*") &&
        StringRef(longer.text).starts_with(StringRef(base.text).take_front(base.text.find(' ', 1) + 1)) &&
        (longer.inst.getOpcode() == base.inst.getOpcode() || StringRef(base.text).contains("f8f6f4"))) {
      crowded = more;
      text = longer.text;
    }
  }
  return text;
}

// Starts from every opcode that decodes to itself, then follows flipped bits to the ones that this missed.
static void printOpcodes() {
  std::deque<Bytes> queue;
  std::vector<bool> seen(instrs->getNumOpcodes());
  for (unsigned opcode = 0; opcode < instrs->getNumOpcodes(); ++opcode) {
    Bytes bytes;
    const MCInstrDesc &desc = instrs->get(opcode);
    if (!desc.isPseudo() && desc.getSize() && encode(plainInstruction(opcode), bytes) && decodesTo(bytes, opcode)) {
      queue.push_back(bytes);
      seen[opcode] = true;
    }
  }
  for (; !queue.empty(); queue.pop_front()) {
    Bytes bytes = queue.front();
    Decoded base;
    decode(bytes, base);
    printOpcode(bytes, base);
    std::string crowded = forEachFlip(bytes, base, [&](unsigned bit, Bytes other, const Decoded &flipped) {
      printFlip(bit, base.inst, flipped);
      unsigned opcode = flipped.inst.getOpcode();
      if (seen[opcode])
        return;
      Bytes plain;
      if (encode(plainInstruction(opcode), plain) && !decodesTo(plain, opcode))
        for (unsigned byte = 0; byte < other.size(); ++byte)
          for (unsigned mask = 1; mask < 256; mask *= 2) {
            Bytes plainer = other;
            plainer[byte] = (other[byte] & ~mask) | (plain[byte] & mask);
            if (plainer != other && decodesTo(plainer, opcode))
              other = plainer;
          }
      queue.push_back(other);
      seen[opcode] = true;
    });
    outs() << "crowded\t" << crowded << '\n';
  }
}

int main(int, char **arguments) {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUDisassembler();
  Triple triple("amdgcn-amd-amdhsa");
  std::string error;
  const Target *target = TargetRegistry::lookupTarget(triple, error);
  registers = target->createMCRegInfo(triple);
  instrs = target->createMCInstrInfo();
  subtarget = target->createMCSubtargetInfo(triple, arguments[1], arguments[2]);
  MCTargetOptions options;
  const MCAsmInfo *syntax = target->createMCAsmInfo(*registers, triple, options);
  MCContext context(triple, syntax, registers, subtarget);
  disassembler = target->createMCDisassembler(*subtarget, context);
  printer = target->createMCInstPrinter(triple, 0, *syntax, *instrs, *registers);
  emitter = target->createMCCodeEmitter(*instrs, context);

  struct sigaction recover = {};
  recover.sa_handler = [](int) { siglongjmp(recovery, 1); };
  recover.sa_flags = SA_NODEFER;
  for (int signal : {SIGSEGV, SIGABRT, SIGILL, SIGTRAP})
    sigaction(signal, &recover, nullptr);

  printClassesAndMnemonics();
  printOpcodes();
}
