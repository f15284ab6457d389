// An RP2040 on rp2040js plus the features that it lacks: a boot ROM, writable flash, resets and USB back-pressure.
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';

import { createFastPath } from './fast_path.mjs';

const CYCLE_NS = 8; // 125 MHz
const FLASH_SIZE = 2 << 20;
const ROM_SIZE = 16 << 10;
const VECTOR_TABLE = 0x10000100; // Behind the second-stage boot loader, which only sets up the flash chip.
const [ERASE, PROGRAM] = [0x10, 0x11]; // The breakpoints of recipe/rom.c.
const [WATCHDOG, RING_OSCILLATOR] = [0x40058, 0x40060];
const HOST_BUFFER_SIZE = 4096; // What Linux buffers for a serial port before it stops polling the device.
const USB_INPUT_SIZE = 512;

export class Machine {
  chip = null; // null while the power is off
  timeNs = 0; // Virtual time, which persists across resets and power loss.
  busyCycles = 0;
  flashOperations = 0;
  cutAtOperation = 0;
  bootCount = 0;
  isFastPathEnabled = true;
  output = []; // Bytes that the board has sent and the host has not read.

  constructor(buildDirectory, wiring) {
    this.rp2040js = createRequire(path.join(buildDirectory, 'package.json'))('rp2040js');
    this.wiring = wiring;
    this.rom = new Uint8Array(ROM_SIZE);
    this.rom.set(fs.readFileSync(path.join(buildDirectory, 'rom.bin')));
    this.flash = Buffer.alloc(FLASH_SIZE, 0xff);
    fs.readFileSync(path.join(buildDirectory, 'micropython.bin')).copy(this.flash);
  }

  get nowS() {
    return (this.timeNs + (this.chip ? this.chip.clock.nanos - this.sliceStartNs : 0)) / 1e9;
  }

  powerOn(uptimeS) {
    this.wiring.powerOn();
    this.boot(0, uptimeS);
  }

  powerOff() {
    this.chip = null;
    this.stopped = true;
  }

  boot(resetReason, uptimeS) {
    const { RP2040, ConsoleLogger, LogLevel } = this.rp2040js;
    const chip = (this.chip = new RP2040());
    chip.logger = new ConsoleLogger(LogLevel.Error, false);
    chip.loadBootrom(new Uint32Array(this.rom.buffer)); // This erases the flash, so it comes first.
    chip.flash.set(this.flash);
    chip.clock.tick(uptimeS * 1e9);
    chip.core.VTOR = VECTOR_TABLE;
    chip.core.reset();
    chip.onBreak = (code) => this.writeFlash(chip, code);
    this.runFastPath = this.isFastPathEnabled ? createFastPath(chip) : () => 0;
    this.sliceStartNs = chip.clock.nanos;
    this.resetReason = null;
    this.bootCount++;

    const watchdog = chip.peripherals[WATCHDOG];
    watchdog.reason = resetReason;
    watchdog.onWatchdogTrigger = () => {
      watchdog.alarm.enable = watchdog.timer.enable = false; // Otherwise the alarm fires indefinitely.
      this.resetReason = watchdog.reason;
      this.stopped = true;
    };

    let noise = 1; // MicroPython seeds `random` from this oscillator, and waits for its bit to change.
    chip.peripherals[RING_OSCILLATOR].readUint32 = () => (noise = (noise * 48271) % 0x7fffffff) & 1;

    this.connectUsb(chip.usbCtrl);
    this.wiring.connect(chip);
  }

  connectUsb(usb) {
    const serial = (this.serial = new this.rp2040js.USBCDC(usb));
    this.enumerated = false;
    this.pendingTransfer = null;
    serial.onDeviceConnected = () => (this.enumerated = true);
    serial.onSerialData = (bytes) => this.output.push(...bytes);
    const complete = usb.indicateBufferReady.bind(usb);
    usb.indicateBufferReady = (endpoint, out) => {
      if (!out && endpoint === serial.inEndpoint && this.output.length > HOST_BUFFER_SIZE) {
        this.pendingTransfer = () => complete(endpoint, out);
      } else {
        complete(endpoint, out);
      }
    };
  }

  // NOR flash: erasing sets bits, programming only clears them. A cut leaves the first half done.
  writeFlash(chip, code) {
    if (code !== ERASE && code !== PROGRAM) {
      throw new Error(`the boot ROM lacks the function called from 0x${chip.core.LR.toString(16)}`);
    }
    const [offset, second, third] = chip.core.registers;
    const cut = ++this.flashOperations === this.cutAtOperation;
    const size = (code === ERASE ? second : third) >> (cut ? 1 : 0);
    for (let i = 0; i < size; i++) {
      this.flash[offset + i] = code === ERASE ? 0xff : this.flash[offset + i] & chip.readUint8(second + i);
    }
    chip.flash.set(this.flash.subarray(offset, offset + size), offset);
    if (cut) this.powerOff();
  }

  get inputCapacity() {
    return this.chip && this.enumerated ? USB_INPUT_SIZE - this.serial.txFIFO.itemCount : 0;
  }

  receive(bytes) {
    for (const byte of bytes) this.serial.sendSerialByte(byte);
  }

  run(durationNs) {
    if (!this.chip) {
      this.timeNs += durationNs;
      return;
    }
    if (this.pendingTransfer && this.output.length <= HOST_BUFFER_SIZE) {
      this.pendingTransfer();
      this.pendingTransfer = null;
    }
    const { core, clock } = this.chip;
    const endNs = clock.nanos + durationNs;
    let busyCycles = 0;
    this.stopped = false;
    while (clock.nanos < endNs && !this.stopped) {
      const untilEventNs = Math.min(endNs - clock.nanos, clock.nextAlarm ? clock.nanosToNextAlarm : Infinity);
      if (core.waiting) {
        clock.tick(untilEventNs);
      } else {
        const cycles = this.runFastPath(Math.ceil(untilEventNs / CYCLE_NS)) || core.executeInstruction();
        busyCycles += cycles;
        clock.tick(cycles * CYCLE_NS);
      }
    }
    this.busyCycles += busyCycles;
    this.timeNs += clock.nanos - this.sliceStartNs;
    this.sliceStartNs = clock.nanos;
    if (this.chip && this.resetReason !== null) this.boot(this.resetReason, 0);
  }
}
