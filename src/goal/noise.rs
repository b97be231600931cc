//! Tells a gain from noise, by counting which of two trees wins when they are run side by side.
//!
//! A block is four runs: new, best, best, new. A machine that drifts favours neither in that order, and a count of
//! wins makes no assumption about the shape of the noise.

use super::Direction;

pub const BASELINE_RUNS: usize = 5;
const BLOCKS: usize = 4;
/// Each block has four pairs of a new run and a best one. Luck loses this few of the 16 in 51 cases of 1,296.
const MOST_LOSSES: usize = 3;
/// Makes a median absolute deviation a standard deviation, where the noise is normal.
const TO_STANDARD_DEVIATION: f64 = 1.4826;

/// Whether the new tree is better, going by its runs and the best tree's, two to a block. `None` calls for another block.
pub fn is_gain(direction: Direction, new: &[f64], best: &[f64]) -> Option<bool> {
    let pairs = new.chunks(2).zip(best.chunks(2)).flat_map(|(new, best)| {
        new.iter().flat_map(move |new| best.iter().map(move |best| direction.prefers(*new, *best)))
    });
    let has_lost = pairs.filter(|is_win| !is_win).count() > MOST_LOSSES;
    (has_lost || new.len() >= 2 * BLOCKS).then_some(!has_lost)
}

pub fn median(runs: &[f64]) -> Option<f64> {
    let mut sorted = runs.to_vec();
    sorted.sort_by(f64::total_cmp);
    Some(sorted.get(sorted.len() / 2)?.midpoint(sorted[(sorted.len() - 1) / 2]))
}

/// How far one run strays, as a standard deviation that an outlier doesn't move.
pub fn spread(runs: &[f64]) -> f64 {
    let middle = median(runs).unwrap_or_default();
    let deviations: Vec<_> = runs.iter().map(|run| (run - middle).abs()).collect();
    median(&deviations).unwrap_or_default() * TO_STANDARD_DEVIATION
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    const TRIALS: usize = 20_000;

    fn normal(rng: &mut Rng) -> f64 {
        (0..12).map(|_| rng.f64()).sum::<f64>() - 6.0
    }

    /// Student's t with three degrees of freedom, scaled to a standard deviation of 1.
    fn heavy_tailed(rng: &mut Rng) -> f64 {
        normal(rng) / (0..3).map(|_| normal(rng).powi(2)).sum::<f64>().sqrt()
    }

    /// The share of trials that are kept, and the runs that one takes on average.
    fn simulate(gain: f64, noise: fn(&mut Rng) -> f64, drift: fn(&mut Rng) -> f64) -> (f64, f64) {
        let (mut rng, mut kept, mut runs) = (Rng::with_seed(1), 0, 0);
        for _ in 0..TRIALS {
            let (mut new, mut best, mut level) = (Vec::new(), Vec::new(), 100.0);
            let mut run = || {
                level += drift(&mut rng);
                runs += 1;
                level + noise(&mut rng)
            };
            while is_gain(Direction::Minimize, &new, &best).is_none() {
                new.push(run() - gain);
                best.extend([run(), run()]);
                new.push(run() - gain);
            }
            kept += usize::from(is_gain(Direction::Minimize, &new, &best) == Some(true));
        }
        (kept as f64 / TRIALS as f64, runs as f64 / TRIALS as f64)
    }

    #[test]
    fn no_effect_is_seldom_kept_and_three_standard_deviations_nearly_always() {
        let still: fn(&mut Rng) -> f64 = |_| 0.0;
        for (name, noise, drift) in [
            ("normal", normal as fn(&mut Rng) -> f64, still),
            ("heavy-tailed", heavy_tailed, still),
            ("slowing down", normal, |_| 0.3),
            ("speeding up", normal, |_| -0.3),
            ("wandering", normal, |rng| 0.5 * normal(rng)),
        ] {
            let ((by_luck, runs), (by_merit, _)) = (simulate(0.0, noise, drift), simulate(3.0, noise, drift));
            println!("{name}: no effect kept {by_luck:.3} after {runs:.1} runs; a gain kept {by_merit:.3}");
            assert!(by_luck < 0.05 && by_merit >= 0.95, "{name}: {by_luck}, {by_merit}");
        }
    }
}
