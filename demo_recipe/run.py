"""Runs the whole recipe and leaves the checkpoint in WORK/checkpoint."""

import os

from demo_recipe.workspace import positive, step_parser


def main() -> None:
    parser = step_parser(__doc__)
    parser.add_argument("--scale", type=positive, default=1.0, help="multiplies every recording and training time")
    parser.add_argument("--sentences", type=int, help="judge only the first N held-out sentences; 0 skips judging")
    args = parser.parse_args()
    work, scale = args.work, args.scale

    # Times are CPU minutes, so a second thread only spends them faster. Torch reads this as it loads.
    os.environ["OMP_NUM_THREADS"] = "1"
    from demo_recipe import build_lexicon, evaluate, export, record, train_f0, train_flow, train_hift, train_t3

    build_lexicon.run(work)
    record.run(work, 6 * scale)
    # Each part trains in two rounds, as the shipped weights did; the rate warms up and decays in each.
    train_t3.run(work, 11 * scale)
    train_t3.run(work, 21 * scale, rate=3e-3)
    train_flow.run(work, 10 * scale)
    train_flow.run(work, 30 * scale)
    train_f0.run(work, 1.5 * scale, rate=3e-3)
    train_f0.run(work, 3 * scale)
    train_hift.run(work, 6 * scale)
    train_hift.run(work, 44 * scale)
    export.run(work)
    if args.sentences != 0:
        evaluate.run(work, count=args.sentences)


if __name__ == "__main__":
    main()
