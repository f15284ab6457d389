// ST LSM6DSOX, after its datasheet. Signals: acc_x to acc_z in g, gyro_x to gyro_z in degrees a second. The
// data rate, filters, FIFO and interrupts are left out.
const [WHO_AM_I, CTRL1_XL, CTRL2_G, CTRL3_C, OUTX_L_G, OUTX_L_A] = [0x0f, 0x10, 0x11, 0x12, 0x22, 0x28];
const IF_INC = 0x04;
const G_PER_STEP = [0.000061, 0.000488, 0.000122, 0.000244];
const DEGREES_PER_STEP = [0.00875, 0.0175, 0.035, 0.07];

export default class {
  constructor(environment, { id = 0x6c }) {
    Object.assign(this, { environment, pointer: 0, registers: Buffer.alloc(128) });
    this.registers[WHO_AM_I] = id;
    this.registers[CTRL3_C] = IF_INC;
  }

  start(isRead) {
    this.expectsAddress = !isRead;
    if (!isRead) return;
    this.measure('acc_', CTRL1_XL, G_PER_STEP, OUTX_L_A, 1);
    this.measure('gyro_', CTRL2_G, DEGREES_PER_STEP, OUTX_L_G, 0);
  }

  measure(prefix, control, steps, output, restingZ) {
    if (this.registers[control] >> 4 === 0) return; // Powered down.
    [...'xyz'].forEach((axis, index) => {
      const word = this.environment.readSignal(prefix + axis, axis === 'z' ? restingZ : 0) / steps[(this.registers[control] >> 2) & 3];
      this.registers.writeInt16LE(Math.min(Math.max(Math.round(word), -32768), 32767), output + 2 * index);
    });
  }

  advancePointer() {
    const register = this.pointer & 0x7f;
    if (this.registers[CTRL3_C] & IF_INC) this.pointer++;
    return register;
  }

  write(byte) {
    if (this.expectsAddress) this.pointer = byte;
    else this.registers[this.advancePointer()] = byte;
    this.expectsAddress = false;
  }

  read() {
    return this.registers[this.advancePointer()];
  }
}
