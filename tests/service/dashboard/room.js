// Puts a known room between the page's loudspeaker and its microphone, inside the browser's own audio graph.

window.room = { delay: 3000, taps: Array.from({ length: 300 }, (_, n) => 0.3 * Math.cos(n * n) * Math.exp(-n / 60)) };

const { connect } = AudioNode.prototype;
let delay;

AudioContext.prototype.createMediaStreamSource = function () {
  const buffer = new AudioBuffer({ length: room.taps.length, sampleRate: this.sampleRate });
  buffer.copyToChannel(Float32Array.from(room.taps), 0);
  delay = new DelayNode(this, { delayTime: room.delay / this.sampleRate });
  return delay.connect(new ConvolverNode(this, { buffer, disableNormalization: true }));
};

AudioNode.prototype.connect = function (target) {
  if (target instanceof AudioDestinationNode) connect.call(this, delay);
  return connect.call(this, target);
};
