//! Blows at random moments.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::thread::sleep;

use fastrand::Rng;

use crate::scene::{self, Scene, Subject};
use crate::setting;

/// Deals at least `VAC_ROUNDS` blows that count, spread over the scenes that `suits`.
fn deal(suits: fn(Subject, &str) -> bool, blow: impl Fn(&Scene, &mut Rng) -> bool) {
    let (rounds, mut rng) = (setting("VAC_ROUNDS", 20) as usize, Rng::with_seed(setting("VAC_SEED", 1)));
    let mut scenes = scene::all();
    scenes.retain(|(subject, (_, line))| suits(*subject, line));
    rng.shuffle(&mut scenes);
    scenes.truncate(rounds);
    let share = rounds.div_ceil(scenes.len());
    for scene in scenes.iter().copied().map(Scene::new) {
        let counts = |_: &usize| (blow(&scene, &mut rng), scene.reset()).0;
        assert_eq!((0..share * 100).filter(counts).take(share).count(), share);
    }
    eprintln!("{} blows in {} scenes", share * scenes.len(), scenes.len());
}

#[test]
fn a_kill_or_ctrl_c_loses_nothing() {
    deal(
        |_, _| true,
        |scene, rng| {
            let mut child = scene.command(scene.line).spawn().unwrap();
            // The writing comes last.
            let delay = scene.duration.mul_f64(rng.f64().sqrt());
            sleep(delay);
            match rng.u8(..5) {
                0 => {
                    _ = Command::new("/bin/sh")
                        .args(["-c", &format!("kill -INT {}", child.id())])
                        .status()
                        .unwrap()
                }
                _ => child.kill().unwrap(),
            }
            let Some(signal) = child.wait().unwrap().signal() else { return false };
            let blow = format!("signal {signal} after {delay:?}");
            scene.assert_old_or_new(&blow);
            scene.assert_nothing_lost(&blow);
            true
        },
    );
}

#[test]
fn two_instances_at_once_lose_nothing() {
    deal(
        |_, _| true,
        |scene, rng| {
            let rival = rng.choice(scene::all()).unwrap().1.1;
            let mut children = [scene.line, rival].map(|line| {
                sleep(scene.duration.mul_f64(rng.f64() / 2.0));
                scene.command(line).spawn().unwrap()
            });
            assert!(
                children.iter_mut().all(|child| child.wait().unwrap().code().is_some_and(|code| code <= 3))
            );
            scene.assert_nothing_lost(&format!("beside `{rival}`"));
            true
        },
    );
}

#[test]
fn no_line_that_a_client_appends_meanwhile_is_lost() {
    deal(
        |subject, line| {
            !matches!(subject, Subject::CompressedCodex)
                && !line.starts_with("restore")
                && !line.starts_with("repair")
        },
        |scene, rng| {
            let is_forced = rng.bool()
                && !["archive", "gc"].iter().any(|verb| scene.line.starts_with(verb))
                && scene.line != "compact ID";
            let mut child = scene.command(scene.line).args(is_forced.then_some("--force")).spawn().unwrap();
            let lines = (0..rng.u8(1..6)).filter_map(|number| {
                sleep(scene.duration.mul_f64(rng.f64() / 2.0));
                let line = format!("{{\"type\":\"late\",\"number\":{number}}}\n");
                let mut log = std::fs::File::options().append(true).open(&scene.session.path).ok()?;
                log.write_all(line.as_bytes()).ok().map(|()| line)
            });
            let lines: Vec<_> = lines.collect();
            assert!(child.wait().unwrap().code().is_some_and(|code| code <= 3));
            scene.home.vac(&["restore", "--all", "--apply"]);
            let log = scene.session.text();
            assert!(
                lines.iter().all(|line| log.matches(line).count() == 1),
                "{:?}, `{}`",
                scene.subject,
                scene.line
            );
            !lines.is_empty()
        },
    );
}
