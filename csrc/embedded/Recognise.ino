// Prints the context after each decision. Fill in read_sensors().
#include <teasense_model.h>

const unsigned long PERIOD_US = 1000000.0 / TEASENSE_RATE_HZ + 0.5;

teasense_state state;
unsigned long last_sample_us;

// Write one reading per channel, in the order of TEASENSE_CHANNEL_NAMES and in the units of the taught recording.
// NAN marks a channel without a new reading.
void read_sensors(float *values) {
  for (int channel = 0; channel < TEASENSE_CHANNEL_COUNT; channel++) values[channel] = NAN;
}

void setup() {
  Serial.begin(115200);
  Serial.println("Channels: " TEASENSE_CHANNEL_NAMES);
  teasense_init(&state);
  last_sample_us = micros();
}

void loop() {
  if (micros() - last_sample_us < PERIOD_US) return;
  last_sample_us += PERIOD_US;
  float values[TEASENSE_CHANNEL_COUNT];
  read_sensors(values);
  if (teasense_push_sample(&state, values)) Serial.println(teasense_get_context(&state));
}
