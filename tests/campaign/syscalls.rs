//! Blows at each system call that changes a file, dealt by `strace`.

use fastrand::Rng;

use crate::scene::{self, Scene};
use crate::setting;
use crate::support::home::{Home, VAC};

const NEED_ROOM: [&str; 5] =
    ["write", "fsync", "?mkdir,?mkdirat", "?link,?linkat", "?rename,?renameat,?renameat2"];
const REMOVE: &str = "?unlink,?unlinkat";

/// Runs the scene once for each time that it makes one of `calls`. `effect` is in strace's words.
fn sweep(calls: &[&str], effect: fn(usize) -> String) {
    let (mut scenes, scratch, mut blows) = (scene::all(), Home::new(), 0);
    Rng::with_seed(setting("VAC_SEED", 1)).shuffle(&mut scenes);
    scenes.truncate(setting("VAC_ROUNDS", 5) as usize);
    let trace = scratch.path().join("trace");
    for scene in scenes.iter().copied().map(Scene::new) {
        for call in calls {
            // Each thread counts for itself, so this ends once none gets that far.
            for nth in 1.. {
                let blow = format!("inject={call}:{}", effect(nth));
                let mut strace = scene.home.command("/usr/bin/strace");
                strace.args(["-f", "-e", &format!("trace={call}"), "-e", &blow, "-o"]).arg(&trace);
                strace.arg(VAC).args(scene.arguments(scene.line)).output().expect("strace is installed");
                let trace = std::fs::read_to_string(&trace).unwrap();
                let has_landed = trace.contains("(INJECTED)") || trace.contains("killed by SIGKILL");
                assert!(!trace.contains("exited with 101"), "{blow} made `{}` panic", scene.line);
                if has_landed {
                    scene.assert_old_or_new(&blow);
                    scene.assert_nothing_lost(&blow);
                    blows += 1;
                }
                scene.reset();
                if !has_landed {
                    break;
                }
            }
        }
    }
    assert!(blows > scenes.len());
    eprintln!("{blows} blows in {} scenes", scenes.len());
}

#[test]
#[ignore = "needs strace"]
fn a_disk_that_fills_at_any_step_loses_nothing() {
    sweep(&NEED_ROOM, |nth| format!("error=ENOSPC:when={nth}+"));
}

#[test]
#[ignore = "needs strace"]
fn a_kill_at_any_step_loses_nothing() {
    sweep(&[&NEED_ROOM[..], &[REMOVE]].concat(), |nth| format!("signal=KILL:when={nth}"));
}
