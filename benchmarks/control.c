/* Filtered-x NLMS, for benchmarks only. One pass over the weights a sample applies the update and forms the next
 * output. x, filtered and played each hold `history` samples of zeros, then n + 1 more. w and s are oldest tap first. */
typedef REAL real;

static inline real dot(const real *a, const real *b, long n) {
  real sum = 0;
  for (long i = 0; i < n; i++) sum += a[i] * b[i];
  return sum;
}

void filtered_x(const real *restrict x, const real *restrict d, const real *restrict s, real *restrict filtered,
                real *restrict played, real *restrict w, real *restrict e, long n, long history, long taps, long path,
                real step, real eps) {
  real y = 0, energy = 0;
  for (long t = history; t < history + n; t++) {
    filtered[t] = dot(s, x + t + 1 - path, path);
    energy += filtered[t] * filtered[t] - filtered[t - taps] * filtered[t - taps];
    played[t] = y;
    real error = e[t - history] = d[t - history] - dot(s, played + t + 1 - path, path);
    real gain = error * (step / (eps + energy));
    const real *u = filtered + t + 1 - taps, *next = x + t + 2 - taps;
    y = 0;
    for (long i = 0; i < taps; i++) {
      w[i] += gain * u[i];
      y += w[i] * next[i];
    }
  }
}
