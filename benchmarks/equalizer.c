/* The equaliser to beat: decision-directed NLMS on square QAM with its phase-locked loop, fused into one pass a symbol.
 * Real and imaginary parts lie in separate arrays, which is the layout that vectorises best.
 * x holds size - inputs samples of history, then n + 1 symbols. w is oldest tap first. out is y and e in turn. */
#include <math.h>

typedef REAL real;

static inline double within(double value, double low, double high) { return fmin(fmax(value, low), high); }

void equalize(const real *restrict xr, const real *restrict xi, real *restrict wr, real *restrict wi,
              real *restrict out, long n, long size, long inputs, double step, double side) {
  const double spacing = sqrt(6 / (side * side - 1)), lowest = -spacing * (side - 1) / 2, phase_gain = 1. / 32;
  const double density = 1 / spacing, memory = 1. / (16 * size + 1024), most_turn = 0.08 * M_PI;
  double c = 1, s = 0, turn = 0, ac = 1, as = 0, leads = 0, energy = 0, mean_energy = 0;
  real yr = 0, yi = 0;
  for (long i = 0; i < size; i++) {
    yr += wr[i] * xr[i] - wi[i] * xi[i];
    yi += wr[i] * xi[i] + wi[i] * xr[i];
    energy += xr[i] * xr[i] + xi[i] * xi[i];
  }
  for (long t = 0; t < n; t++, xr += inputs, xi += inputs, out += 4) {
    double zr = yr * c + yi * s, zi = yi * c - yr * s;
    double dr = within(rint((zr - lowest) * density), 0, side - 1) * spacing + lowest;
    double di = within(rint((zi - lowest) * density), 0, side - 1) * spacing + lowest;
    out[0] = zr, out[1] = zi, out[2] = dr - zr, out[3] = di - zi;
    mean_energy += (energy - mean_energy) * memory;
    double mu = step / (energy + 1e-3 * mean_energy);
    real gr = mu * (dr * c - di * s - yr), gi = mu * (dr * s + di * c - yi);

    double turned = c * ac - s * as;
    s = s * ac + c * as, c = turned;
    leads += zi * dr - zr * di;
    if (t % 8 == 7) {
      double lead = within(leads / 8, -1, 1);
      turn = within(turn + 8 * phase_gain * phase_gain / 4 * lead, -most_turn, most_turn);
      double advance = turn + phase_gain * lead, square = advance * advance;
      ac = 1 - (square + (c * c + s * s - 1) / 8) / 2, as = advance * (1 - square / 6), leads = 0;
    }

    yr = yi = 0;
    for (long i = 0; i < size; i++) {
      wr[i] += gr * xr[i] + gi * xi[i];
      wi[i] += gi * xr[i] - gr * xi[i];
      yr += wr[i] * xr[i + inputs] - wi[i] * xi[i + inputs];
      yi += wr[i] * xi[i + inputs] + wi[i] * xr[i + inputs];
    }
    for (long i = 0; i < inputs; i++)
      energy += xr[size + i] * xr[size + i] + xi[size + i] * xi[size + i] - xr[i] * xr[i] - xi[i] * xi[i];
  }
}
