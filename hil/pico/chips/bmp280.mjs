// Bosch BMP280, after its datasheet BST-BMP280-DS001, with the calibration of the worked example in section 3.12.
// Signals: pressure in hPa and temperature in °C, or else the example's raw values. Forced mode and the
// filter are left out.
const [CALIBRATION, ID, RESET, CTRL_MEAS, CONFIG, PRESSURE, TEMPERATURE] = [0x88, 0xd0, 0xe0, 0xf4, 0xf5, 0xf7, 0xfa];
const DIG = [27504, 26435, -1000, 36477, -10685, 3024, 2855, 140, -7, 15500, -14600, 6000];
const [T1, T2, T3, P1, P2, P3, P4, P5, P6, P7, P8, P9] = DIG;
const [EXAMPLE_TEMPERATURE, EXAMPLE_PRESSURE, NO_MEASUREMENT] = [519888, 415148, 0x80000];
const [NORMAL_MODE, RESET_WORD] = [3, 0xb6];
const MEASUREMENT_S = 0.0432; // The maximum measurement time.

// The floating-point formulas of section 8.1, where the driver uses integers.
function computeFineTemperature(raw) {
  return (raw / 16384 - T1 / 1024) * T2 + (raw / 131072 - T1 / 8192) ** 2 * T3;
}

function computePascals(raw, fine) {
  const temperatureDelta = fine / 2 - 64000;
  const offset = ((temperatureDelta ** 2 * P6) / 32768 + temperatureDelta * P5 * 2) / 4 + P4 * 65536;
  const gain = (1 + ((P3 * temperatureDelta ** 2) / 524288 + P2 * temperatureDelta) / 524288 / 32768) * P1;
  const uncorrected = ((1048576 - raw - offset / 4096) * 6250) / gain;
  return uncorrected + ((P9 * uncorrected ** 2) / 2 ** 31 + (uncorrected * P8) / 32768 + P7) / 16;
}

function findLargestRaw(predicate) {
  let raw = 0;
  for (let bit = 1 << 19; bit; bit >>= 1) if (predicate(raw | bit)) raw |= bit;
  return raw;
}

export default class {
  constructor(environment, { id = 0x58 }) {
    Object.assign(this, { environment, id, pointer: 0 });
    this.reset();
  }

  reset() {
    this.registers = Buffer.alloc(256);
    this.registers[ID] = this.id;
    DIG.forEach((word, index) => this.registers.writeUInt16LE(word & 0xffff, CALIBRATION + 2 * index));
    this.store(NO_MEASUREMENT, NO_MEASUREMENT);
    this.readyS = Infinity;
  }

  store(pressure, temperature) {
    this.registers.writeUIntBE(pressure << 4, PRESSURE, 3);
    this.registers.writeUIntBE(temperature << 4, TEMPERATURE, 3);
  }

  start(isRead) {
    this.expectsAddress = !isRead;
    if (isRead && this.environment.getTimeS() >= this.readyS) this.measure();
  }

  measure() {
    const [celsius, hectopascals] = [this.environment.readSignal('temperature', null), this.environment.readSignal('pressure', null)];
    const temperature = celsius === null ? EXAMPLE_TEMPERATURE : findLargestRaw((raw) => computeFineTemperature(raw) <= celsius * 5120);
    const fine = computeFineTemperature(temperature);
    const pressure = hectopascals === null ? EXAMPLE_PRESSURE : findLargestRaw((raw) => computePascals(raw, fine) >= hectopascals * 100);
    const control = this.registers[CTRL_MEAS]; // An oversampling of 0 skips that measurement.
    this.store(control & 0x1c ? pressure : NO_MEASUREMENT, control & 0xe0 ? temperature : NO_MEASUREMENT);
  }

  // A write is pairs of a register and its value: only reads auto-increment the address.
  write(byte) {
    if (this.expectsAddress) this.pointer = byte;
    else if (this.pointer === RESET && byte === RESET_WORD) this.reset();
    else if (this.pointer === CONFIG && this.readyS === Infinity) this.registers[CONFIG] = byte;
    else if (this.pointer === CTRL_MEAS) {
      this.registers[CTRL_MEAS] = byte;
      this.readyS = (byte & 3) === NORMAL_MODE ? this.environment.getTimeS() + MEASUREMENT_S : Infinity;
    }
    this.expectsAddress = !this.expectsAddress;
  }

  read() {
    return this.registers[this.pointer++ & 0xff];
  }
}
