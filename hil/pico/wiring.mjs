// The Pico's peripherals: named signals that play in virtual time, its pins, and chips on its I2C buses.

const VSYS_CHANNEL = 3;
const TEMPERATURE_CHANNEL = 4;
const COUNTS_AT_27_C = 876; // 0.706 V of 3.3 V (RP2040 datasheet, section 4.9.5)
const ADC_FULL_SCALE = 4095;
const I2C_TX_EMPTY = 1 << 4;

export class Wiring {
  signals = new Map();
  devices = [new Map(), new Map()]; // For each bus, by address.

  constructor(getTimeS) {
    this.getTimeS = getTimeS;
  }

  playSignal(name, values, rateHz, repeat) {
    this.signals.set(name, { values, rateHz, repeat, startS: this.getTimeS() });
  }

  // Each value is held until the next is due, and the last one indefinitely.
  readSignal(name, fallback = 0) {
    const signal = this.signals.get(name);
    if (!signal) return fallback;
    const { values, rateHz, repeat, startS } = signal;
    const index = Math.floor((this.getTimeS() - startS) * rateHz);
    return values[repeat ? index % values.length : Math.min(index, values.length - 1)];
  }

  attach(bus, address, Model, options) {
    const environment = { readSignal: (name, fallback) => this.readSignal(name, fallback), getTimeS: this.getTimeS };
    const create = () => new Model(environment, options);
    this.devices[bus].set(address, { create, model: create() });
  }

  detach(bus, address) {
    this.devices[bus].delete(address);
  }

  // The chips share the Pico's power, but not its resets.
  powerOn() {
    for (const bus of this.devices) for (const device of bus.values()) device.model = device.create();
  }

  connect(chip) {
    this.connectAdc(chip.adc, chip.gpio);
    chip.gpio.forEach((pin) => this.connectPin(pin));
    chip.i2c.forEach((controller, bus) => this.connectI2c(controller, this.devices[bus]));
  }

  connectAdc(adc, pins) {
    const convert = adc.onADCRead;
    adc.onADCRead = (channel) => {
      // On a Pico W, the VSYS divider reaches the ADC only while GP25 is high.
      const isGated = channel === VSYS_CHANNEL && this.readSignal('pico_w') && !pins[25].outputValue;
      const counts = isGated ? 0 : this.readSignal(`adc${channel}`, channel === TEMPERATURE_CHANNEL ? COUNTS_AT_27_C : 0);
      adc.channelValues[channel] = Math.min(Math.max(Math.round(counts), 0), ADC_FULL_SCALE);
      convert(channel);
    };
  }

  connectPin(pin) {
    const name = `gpio${pin.index}`;
    Object.defineProperty(pin, 'rawInputValue', {
      get: () => Boolean(this.readSignal(name, pin.outputEnable ? pin.outputValue : pin.pullupEnabled)),
      set: () => {},
    });
  }

  connectI2c(controller, devices) {
    let model;
    controller.onConnect = (address, isRead) => {
      model = devices.get(address)?.model;
      controller.completeConnect(model !== undefined && model.start(Boolean(isRead)) !== false);
    };
    controller.onWriteByte = (byte) => controller.completeWrite(model?.write(byte) !== false);
    controller.onReadByte = () => controller.completeRead((model?.read() ?? 0xff) & 0xff);
    controller.onStop = () => {
      model?.stop?.();
      model = undefined;
      // A NACK empties the FIFO. rp2040js does not flag that, and the SDK would wait for its timeout.
      if (controller.txFIFO.empty) controller.setInterrupts(I2C_TX_EMPTY);
      controller.completeStop();
    };
  }
}
