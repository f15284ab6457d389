// Runs the machine for emulated.py: node main.mjs BUILD_DIRECTORY SERIAL_FD CONTROL_FD. Both descriptors are
// non-blocking. Each line of JSON on the second is a request, and gets one line in reply.
import fs from 'node:fs';
import { pathToFileURL } from 'node:url';

import { Machine } from './machine.mjs';
import { Wiring } from './wiring.mjs';

const SLICE_NS = 1e6; // One USB frame: the host is served between slices.
const MAX_LAG_MS = 20; // The maximum lag that a throttled machine recovers by running faster.

const [buildDirectory, serialFd, controlFd] = [process.argv[2], Number(process.argv[3]), Number(process.argv[4])];
const wiring = new Wiring(() => machine.nowS);
const machine = new Machine(buildDirectory, wiring);
const readBuffer = Buffer.alloc(1 << 16);
const sleepCell = new Int32Array(new SharedArrayBuffer(4));
let speed = 0; // Virtual seconds per real second; null for no limit.
let advanceEndNs = 0; // Until then the machine runs unthrottled, whatever its speed.
let dueMs = 0;
let request = '';

const operations = {
  getState: () => ({
    time_s: machine.timeNs / 1e9,
    busy_cycles: machine.busyCycles,
    flash_operations: machine.flashOperations,
    boot_count: machine.bootCount,
    is_powered: machine.chip !== null,
    is_advancing: machine.timeNs < advanceEndNs,
  }),
  setSpeed: (newSpeed) => void (speed = newSpeed),
  setFastPath: (isEnabled) => void (machine.isFastPathEnabled = isEnabled),
  advanceTime: (durationS) => void (advanceEndNs = machine.timeNs + durationS * 1e9),
  powerOn: (uptimeS) => machine.powerOn(uptimeS),
  powerOff: () => machine.powerOff(),
  cutPower: (count) => void (machine.cutAtOperation = count && machine.flashOperations + count),
  saveFlash: (file, offset) => fs.writeFileSync(file, machine.flash.subarray(offset)),
  loadFlash: (file, offset) => void fs.readFileSync(file).copy(machine.flash, offset),
  play: (signals, rateHz, repeat) => {
    for (const [name, values] of Object.entries(signals)) wiring.playSignal(name, values, rateHz, repeat);
  },
  attach: async (bus, address, file, options) => {
    wiring.attach(bus, address, (await import(pathToFileURL(file))).default, options);
  },
  detach: (bus, address) => wiring.detach(bus, address),
};

function tryNonBlocking(transfer) {
  try {
    return transfer();
  } catch (error) {
    if (error.code !== 'EAGAIN') throw error;
    return null;
  }
}

function sleep(durationMs) {
  Atomics.wait(sleepCell, 0, 0, durationMs);
}

async function serveControl() {
  for (let size; (size = tryNonBlocking(() => fs.readSync(controlFd, readBuffer))) !== null; ) {
    if (size === 0) process.exit(0); // The parent process has exited.
    request += readBuffer.latin1Slice(0, size);
    if (readBuffer[size - 1] === 0x0a) {
      const [operation, ...parameters] = JSON.parse(request);
      request = '';
      fs.writeSync(controlFd, JSON.stringify((await operations[operation](...parameters)) ?? null) + '\n');
      return;
    }
  }
}

function serveSerial() {
  if (machine.output.length) {
    machine.output.splice(0, tryNonBlocking(() => fs.writeSync(serialFd, Buffer.from(machine.output))) ?? 0);
  }
  const capacity = machine.inputCapacity;
  if (capacity) machine.receive(readBuffer.subarray(0, tryNonBlocking(() => fs.readSync(serialFd, readBuffer, 0, capacity)) ?? 0));
}

function throttle(targetSpeed) {
  const nowMs = performance.now();
  dueMs = Math.max(dueMs, nowMs - MAX_LAG_MS) + SLICE_NS / 1e6 / targetSpeed;
  if (dueMs > nowMs + 1) sleep(dueMs - nowMs);
}

Error.stackTraceLimit = 0; // Every idle read throws, and a stack trace is most of what that costs.
for (;;) {
  await serveControl();
  serveSerial();
  const unthrottled = speed === null || machine.timeNs < advanceEndNs;
  if (!unthrottled && speed === 0) {
    sleep(1);
    continue;
  }
  machine.run(SLICE_NS);
  // A reader that is only slower than an unthrottled machine must not look like one that has stopped.
  if (machine.pendingTransfer) throttle(1);
  else if (!unthrottled) throttle(speed);
}
