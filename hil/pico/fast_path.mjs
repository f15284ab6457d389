// Runs the common Thumb instructions (ARMv6-M Architecture Reference Manual, A5.2) several times faster than
// rp2040js does, with the same results and cycle counts. It stops before any that is rare, or that reaches
// beyond RAM and flash, and leaves that one to rp2040js.

const RAM = 0x20000000;
const RAM_SIZE = 264 << 10;
const FLASH = 0x10000000;
const FLASH_SIZE = 2 << 20;
const [SP, LR, PC] = [13, 14, 15];
// Loads and stores, numbered as their forms with a register offset are.
const [STR, STRH, STRB, LDRSB, LDR, LDRH, LDRB, LDRSH] = [0, 1, 2, 3, 4, 5, 6, 7];
const ALIGNMENT_MASKS = Uint8Array.of(3, 1, 0, 0, 3, 1, 0, 1);

// Returns a function that takes a cycle budget and returns the number of cycles executed.
export function createFastPath(chip) {
  const { core, sramView, flashView } = chip;
  const registers = new Int32Array(core.registers.buffer);
  return (budget) => (core.interruptsUpdated ? 0 : runInstructions(core, registers, sramView, flashView, budget | 0));
}

function isConditionMet(condition, n, z, c, v) {
  let base;
  switch (condition >> 1) {
    case 0: base = z; break;
    case 1: base = c; break;
    case 2: base = n; break;
    case 3: base = v; break;
    case 4: base = c & ~z; break;
    case 5: base = ~(n ^ v); break;
    default: base = ~(n ^ v) & ~z;
  }
  return (base ^ condition) & 1;
}

function countBits(bits) {
  let count = 0;
  for (; bits; bits &= bits - 1) count++;
  return count;
}

function runInstructions(core, r, ram, flash, budget) {
  if (core.N && core.Z) return 0; // One result stands for both flags below.
  let result = core.N ? -1 : core.Z ? 0 : 1;
  let carry = core.C ? 1 : 0;
  let overflow = core.V ? 1 : 0;
  let pc = r[PC] & ~1;
  let cycles = 0;

  running: while (cycles < budget) {
    let opcode;
    if (pc >= FLASH && pc < FLASH + FLASH_SIZE) opcode = flash.getUint16(pc - FLASH, true);
    else if (pc >= RAM && pc < RAM + RAM_SIZE) opcode = ram.getUint16(pc - RAM, true);
    else break;
    const low = opcode & 7, middle = (opcode >> 3) & 7, high = (opcode >> 8) & 7, imm5 = (opcode >> 6) & 31, byte = opcode & 255;
    let next = pc + 2;
    // A sum or a transfer is described in these, and done below the switch. A target of -1 only compares.
    let carryIn = -1, left = 0, right = 0, transfer = -1, address = 0, target = low;

    switch (opcode >> 11) {
      case 0: // LSLS
        if (imm5) carry = (r[middle] >>> (32 - imm5)) & 1;
        result = r[low] = r[middle] << imm5;
        break;
      case 1: // LSRS
      case 2: // ASRS
        if (!imm5) break running;
        carry = (r[middle] >> (imm5 - 1)) & 1;
        result = r[low] = opcode & 0x1000 ? r[middle] >> imm5 : (r[middle] >>> imm5) | 0;
        break;
      case 3: // ADDS, SUBS
        carryIn = (opcode >> 9) & 1;
        left = r[middle];
        right = (opcode & 0x400 ? imm5 & 7 : r[imm5 & 7]) ^ -carryIn;
        break;
      case 4: result = r[high] = byte; break; // MOVS
      case 5: carryIn = 1; left = r[high]; right = ~byte; target = -1; break; // CMP
      case 6: carryIn = 0; left = r[high]; right = byte; target = high; break; // ADDS
      case 7: carryIn = 1; left = r[high]; right = ~byte; target = high; break; // SUBS
      case 8: {
        const wideTarget = low | ((opcode >> 4) & 8), wideSource = (opcode >> 3) & 15;
        left = r[low];
        right = r[middle];
        if (imm5 >= 16 && wideSource === PC) break running;
        switch (imm5 < 16 ? imm5 : imm5 & ~3) {
          case 0: result = r[low] = left & right; break; // ANDS
          case 1: result = r[low] = left ^ right; break; // EORS
          case 2: // LSLS
            if (right < 1 || right > 31) break running;
            carry = (left >>> (32 - right)) & 1;
            result = r[low] = left << right;
            break;
          case 3: // LSRS
          case 4: // ASRS
            if (right < 1 || right > 31) break running;
            carry = (left >> (right - 1)) & 1;
            result = r[low] = imm5 === 4 ? left >> right : (left >>> right) | 0;
            break;
          case 5: carryIn = carry; break; // ADCS
          case 6: carryIn = carry; right = ~right; break; // SBCS
          case 8: result = left & right; break; // TST
          case 9: carryIn = 1; left = 0; right = ~right; break; // RSBS
          case 10: carryIn = 1; right = ~right; target = -1; break; // CMP
          case 12: result = r[low] = left | right; break; // ORRS
          case 13: result = r[low] = Math.imul(left, right); break; // MULS
          case 14: result = r[low] = left & ~right; break; // BICS
          case 15: result = r[low] = ~right; break; // MVNS
          case 16: // ADD
            if (wideTarget === SP || wideTarget === PC) break running;
            r[wideTarget] += r[wideSource];
            break;
          case 20: // CMP
            if (wideTarget === PC) break running;
            carryIn = 1; left = r[wideTarget]; right = ~r[wideSource]; target = -1;
            break;
          case 24: // MOV
            if (wideTarget === SP) break running;
            if (wideTarget === PC) { next = r[wideSource] & ~1; cycles++; }
            else r[wideTarget] = r[wideSource];
            break;
          case 28: // BX, BLX. A negative address returns from an exception.
            if (r[wideSource] < 0) break running;
            next = r[wideSource] & ~1;
            if (opcode & 0x80) r[LR] = pc + 3;
            cycles++;
            break;
          default: break running;
        }
        break;
      }
      case 9: transfer = LDR; address = ((pc + 4) & ~3) + 4 * byte; target = high; break;
      case 10:
      case 11: transfer = (opcode >> 9) & 7; address = (r[middle] + r[imm5 & 7]) | 0; break;
      case 12: transfer = STR; address = (r[middle] + 4 * imm5) | 0; break;
      case 13: transfer = LDR; address = (r[middle] + 4 * imm5) | 0; break;
      case 14: transfer = STRB; address = (r[middle] + imm5) | 0; break;
      case 15: transfer = LDRB; address = (r[middle] + imm5) | 0; break;
      case 16: transfer = STRH; address = (r[middle] + 2 * imm5) | 0; break;
      case 17: transfer = LDRH; address = (r[middle] + 2 * imm5) | 0; break;
      case 18: transfer = STR; address = (r[SP] + 4 * byte) | 0; target = high; break;
      case 19: transfer = LDR; address = (r[SP] + 4 * byte) | 0; target = high; break;
      case 21: r[high] = r[SP] + 4 * byte; break; // ADD
      case 22:
        if (high === 0) {
          r[SP] += opcode & 0x80 ? -4 * (byte & 127) : 4 * byte;
        } else if (high === 2) { // SXTH, SXTB, UXTH, UXTB
          const shift = opcode & 0x40 ? 24 : 16;
          r[low] = opcode & 0x80 ? (r[middle] << shift) >>> shift : (r[middle] << shift) >> shift;
        } else if (high >> 1 === 2) { // PUSH
          let offset = r[SP] - RAM - 4 * countBits(opcode & 511);
          if (offset < 0 || r[SP] > RAM + RAM_SIZE) break running;
          r[SP] = RAM + offset;
          for (let i = 0; i < 8; i++) if (byte & (1 << i)) { ram.setInt32(offset, r[i], true); offset += 4; cycles++; }
          if (opcode & 256) ram.setInt32(offset, r[LR], true);
        } else break running;
        break;
      case 23: { // POP
        let offset = r[SP] - RAM;
        const end = offset + 4 * countBits(opcode & 511);
        if (high >> 1 !== 2 || offset < 0 || end > RAM_SIZE) break running;
        if (opcode & 256) {
          next = ram.getInt32(end - 4, true) & ~1;
          if (next < 0) break running;
          cycles += 2;
        }
        for (let i = 0; i < 8; i++) if (byte & (1 << i)) { r[i] = ram.getInt32(offset, true); offset += 4; cycles++; }
        r[SP] = RAM + end;
        break;
      }
      case 26:
      case 27: // B with a condition
        if (((opcode >> 8) & 15) >= 14) break running;
        if (isConditionMet((opcode >> 8) & 15, result >>> 31, result === 0 ? 1 : 0, carry, overflow)) {
          next = pc + 4 + ((opcode << 24) >> 23);
          cycles++;
        }
        break;
      case 28: next = pc + 4 + ((opcode << 21) >> 20); cycles++; break; // B
      case 30: { // BL, within 4 MB
        const second = pc < RAM ? flash.getUint16(next - FLASH, true) : ram.getUint16(next - RAM, true);
        if (second >> 11 !== 31) break running;
        r[LR] = pc + 5;
        next = pc + 4 + ((opcode << 21) >> 9) + 2 * (second & 0x7ff);
        cycles += 2;
        break;
      }
      default: break running;
    }

    if (carryIn >= 0) {
      result = (left + right + carryIn) | 0;
      carry = ((left & right) | ((left | right) & ~result)) >>> 31;
      overflow = ((left ^ result) & (right ^ result)) >>> 31;
      if (target >= 0) r[target] = result;
    } else if (transfer >= 0) {
      const inRam = address >= RAM && address < RAM + RAM_SIZE;
      const readsFlash = transfer >= LDRSB && address >= FLASH && address < FLASH + FLASH_SIZE;
      if (!(inRam || readsFlash) || address & ALIGNMENT_MASKS[transfer]) break;
      const memory = inRam ? ram : flash, offset = address - (inRam ? RAM : FLASH);
      switch (transfer) {
        case LDR: r[target] = memory.getInt32(offset, true); break;
        case STR: memory.setInt32(offset, r[target], true); break;
        case LDRB: r[target] = memory.getUint8(offset); break;
        case STRB: memory.setInt8(offset, r[target]); break;
        case LDRH: r[target] = memory.getUint16(offset, true); break;
        case STRH: memory.setInt16(offset, r[target], true); break;
        case LDRSB: r[target] = memory.getInt8(offset); break;
        case LDRSH: r[target] = memory.getInt16(offset, true); break;
      }
      cycles++;
    }
    pc = next;
    cycles++;
  }

  r[PC] = pc;
  core.N = result < 0;
  core.Z = result === 0;
  core.C = carry === 1;
  core.V = overflow === 1;
  core.cycles += cycles;
  return cycles;
}
