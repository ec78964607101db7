use crate::fake::*;

#[test]
fn sizes_go_only_to_the_model_that_they_were_set_for() {
    let fake = Fake::usual();
    let [model, another, simulated] = ["a/model", "b/model", "blocked/bert-base"].map(|id| fake.subject(id));
    let fitting = job("dim.sequence_length=8");
    let unfit = job("dim.height=8");
    let cases = [
        ("a link's, even if they will be refused", &model, &unfit, None, true),
        ("its own, after a reload", &model, &fitting, Some(model.identity()), true),
        ("another model's, though they fit", &model, &fitting, Some(another.identity()), false),
        ("a simulation's of another model", &model, &fitting, Some(simulated.identity()), false),
        ("its own simulation's", &model, &fitting, Some("a/model"), true),
        ("its own simulation's, where the guess was wrong", &model, &unfit, Some("a/model"), false),
        ("an earlier guess's", &simulated, &unfit, Some(simulated.identity()), false),
    ];
    for (case, subject, job, set_for, inherits) in cases {
        assert_eq!(subject.inherits(job, set_for), inherits, "{case}");
    }
}
