// InvenSense MPU-6050, after its register map RM-MPU-6000A. Signals: acc_x to acc_z in g, gyro_x to gyro_z in
// degrees a second. The low-pass filter, FIFO and interrupts are left out.
const [GYRO_CONFIG, ACCEL_CONFIG, DATA, DATA_END, PWR_MGMT_1, WHO_AM_I] = [0x1b, 0x1c, 0x3b, 0x49, 0x6b, 0x75];
const [RESET, SLEEP] = [0x80, 0x40];
const STEPS_PER_G = [16384, 8192, 4096, 2048];
const STEPS_PER_DEGREE = [131, 65.5, 32.8, 16.4];
const START_UP_S = 0.03;
const ROOM_TEMPERATURE = (25 - 36.53) * 340;

export default class {
  constructor(environment, { id = 0x68 }) {
    Object.assign(this, { environment, id, pointer: 0 });
    this.reset();
  }

  reset() {
    this.registers = Buffer.alloc(128);
    this.registers[PWR_MGMT_1] = SLEEP;
    this.registers[WHO_AM_I] = this.id;
    this.readyS = Infinity;
    if (this.id !== 0x70) return;
    this.registers[PWR_MGMT_1] = 0x01; // An MPU-6500 powers up awake (RM-MPU-6500A).
    this.readyS = 0;
  }

  // The data registers are latched during a burst, so that all are from one instant.
  start(isRead) {
    this.expectsAddress = !isRead;
    if (isRead && this.environment.getTimeS() >= this.readyS) this.measure();
  }

  measure() {
    const readAxes = (prefix, steps, config, restingZ) =>
      [...'xyz'].map(
        (axis) => this.environment.readSignal(prefix + axis, axis === 'z' ? restingZ : 0) * steps[(this.registers[config] >> 3) & 3],
      );
    const words = [...readAxes('acc_', STEPS_PER_G, ACCEL_CONFIG, 1), ROOM_TEMPERATURE, ...readAxes('gyro_', STEPS_PER_DEGREE, GYRO_CONFIG, 0)];
    words.forEach((word, index) => {
      this.registers.writeInt16BE(Math.min(Math.max(Math.round(word), -32768), 32767), DATA + 2 * index);
    });
  }

  write(byte) {
    if (this.expectsAddress) {
      this.expectsAddress = false;
      this.pointer = byte;
      return;
    }
    const register = this.pointer++ & 0x7f;
    if (register === WHO_AM_I || (register >= DATA && register < DATA_END)) return;
    this.registers[register] = byte;
    if (register !== PWR_MGMT_1) return;
    if (byte & RESET) this.reset();
    else this.readyS = byte & SLEEP ? Infinity : Math.min(this.readyS, this.environment.getTimeS() + START_UP_S);
  }

  read() {
    return this.registers[this.pointer++ & 0x7f];
  }
}
