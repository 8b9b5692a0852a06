// False sharing in JIT code: two workers count in neighbouring elements of one SharedArrayBuffer.
// `node workers.js [neighbours|neighbours-fixed] [SECONDS]` prints its rate of work.
'use strict';

const {Worker, isMainThread, workerData} = require('worker_threads');

function count(counters, index, seconds) {
  const end = Date.now() + 1000 * seconds;
  while (Date.now() < end) {
    for (let i = 0; i < 100000; ++i) Atomics.add(counters, index, 1);
  }
}

if (isMainThread) {
  const [name = 'neighbours', seconds = 2] = process.argv.slice(2);
  const counters = new Int32Array(new SharedArrayBuffer(1024));
  // The buffer is aligned to 8 bytes at least, so the first two elements are on one line.
  for (const index of [0, name.endsWith('-fixed') ? 128 : 1]) {
    new Worker(__filename, {workerData: {counters, index, seconds}});
  }
  process.on('exit', () => {
    const steps = counters.reduce((sum, each) => sum + each);
    console.log(`${(steps / seconds / 1e6).toFixed(1)} million steps a second`);
  });
} else {
  count(workerData.counters, workerData.index, workerData.seconds);
}
