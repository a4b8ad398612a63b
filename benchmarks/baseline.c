/* The loops to beat, for benchmarks only. Each makes one pass a sample, which applies the update and forms the next
 * output. Build with -DREAL=float or -DREAL=double and the flags in baseline.py.
 * x holds taps - 1 samples of history, then n + 1 more. w and m are oldest tap first. */
typedef REAL real;

#define RULE(name)                                                                                   \
  void name(const real *restrict x, const real *restrict d, real *restrict w, real *restrict m,      \
            real *restrict e, long n, long taps, real step, real other)

static real dot(const real *a, const real *b, long n) {
  real sum = 0;
  for (long i = 0; i < n; i++) sum += a[i] * b[i];
  return sum;
}

static inline real descend(const real *restrict u, real *restrict w, long taps, real gain) {
  real y = 0;
  for (long i = 0; i < taps; i++) {
    w[i] += gain * u[i];
    y += w[i] * u[i + 1];
  }
  return y;
}

RULE(lms) {
  real y = dot(w, x, taps);
  for (long t = 0; t < n; t++) {
    e[t] = d[t] - y;
    y = descend(x + t, w, taps, step * e[t]);
  }
}

/* `other` is eps. */
RULE(nlms) {
  real y = dot(w, x, taps), energy = dot(x, x, taps);
  for (long t = 0; t < n; t++) {
    e[t] = d[t] - y;
    y = descend(x + t, w, taps, e[t] * (step / (other + energy)));
    energy += x[t + taps] * x[t + taps] - x[t] * x[t];
  }
}

/* `other` is the momentum. */
RULE(momentum) {
  real y = dot(w, x, taps);
  for (long t = 0; t < n; t++) {
    const real *u = x + t;
    e[t] = d[t] - y;
    real gain = step * e[t];
    y = 0;
    for (long i = 0; i < taps; i++) {
      m[i] = other * m[i] + gain * u[i];
      w[i] += m[i];
      y += w[i] * u[i + 1];
    }
  }
}

/* `other` is the offset. */
RULE(adaptive_momentum) {
  real y = dot(w, x, taps), drift = dot(m, x, taps), energy = dot(x, x, taps);
  for (long t = 0; t < n; t++) {
    const real *u = x + t;
    e[t] = d[t] - y;
    real gain = step / (t + 1 + other) * e[t] - (energy * step > 1 ? 1 / energy : step) * drift;
    y = drift = 0;
    for (long i = 0; i < taps; i++) {
      m[i] += gain * u[i];
      w[i] += m[i];
      y += w[i] * u[i + 1];
      drift += m[i] * u[i + 1];
    }
    energy += u[taps] * u[taps] - u[0] * u[0];
  }
}

/* The processor's peak: twelve independent chains of multiply-adds on its widest vectors. Returns how many it did. */
typedef real lanes __attribute__((vector_size(__BIGGEST_ALIGNMENT__)));
long peak(real *out, long n) {
  lanes sums[12];
  for (int k = 0; k < 12; k++) sums[k] = (lanes){0} + out[k];
  const real a = out[12], b = out[13];
  for (long t = 0; t < n; t++)
    for (int k = 0; k < 12; k++) sums[k] = sums[k] * a + b;
  for (int k = 0; k < 12; k++) __builtin_memcpy(out + 16 * k, &sums[k], sizeof(lanes));
  return n * 12 * (sizeof(lanes) / sizeof(real));
}
