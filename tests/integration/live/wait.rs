//! `wait` on real rollouts.

use std::{
    io,
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use serde_json::json;

use crate::support::*;

fn change(lab: &Lab, workload: &Object) {
    lab.patch(&workload.0, "", &json!({"spec": workload.0["spec"]}));
}

fn watches_so_far(lab: &Lab, user: User) -> usize {
    let requests = lab.requests_by(user);
    requests.iter().filter(|one| one["verb"] == "watch" && one["objectRef"]["resource"] == "pods").count()
}

#[test]
fn it_ends_as_the_rollout_does() {
    let Some(mut lab) = Lab::start() else { return };
    lab.create([node("n1"), node("n2")]);
    lab.sync_scheduler();
    let (web, db) = (deployment("web", 2).slow_to_stop(1), stateful_set("db", 2));
    lab.create_ready([web.clone(), db.clone()]);
    let admin = lab.user(User::Admin);
    admin.shell("kubectl create rolebinding developer --clusterrole edit --user developer").exits(0);
    wait_for("the edit role", || {
        let run = admin.shell("kubectl auth can-i watch deployments --as developer");
        if run.code == 0 { Ok(()) } else { Err(run.to_string()) }
    });
    let wait = |arguments: &str| admin.placement(&format!("wait --as developer --patience 2s {arguments}"));

    let applied = [web.clone().new_image(), db.new_image(), daemon_set("agent")];
    admin.write("app.yaml", documents(applied.into_iter().chain([object("v1", "ConfigMap", "settings")])));
    admin.shell("kubectl apply -f app.yaml").exits(0);
    let run = wait("-f app.yaml -o json").exits(0).complains(&["statefulset/db has rolled out"]);
    assert_eq!(run.json()["outcome"], "finished");
    for name in ["deploy/web", "sts/db", "ds/agent"] {
        let real = admin.shell(&format!("kubectl rollout status {name} --watch=false")).exits(0);
        assert!(!real.stdout.contains("Waiting"), "{real}");
    }

    change(&lab, &web.clone().pod_spec(json!({"nodeSelector": {"pool": "genral"}})));
    let run = wait("deploy/web").exits(1).prints(&[
        "will not finish",
        "set nodeSelector pool to genral",
        "2 old pods still serve",
    ]);
    let undo = run.stdout.lines().find(|line| line.contains("rollout undo")).expect("a way back");
    admin.shell(undo).exits(0);
    wait("deployment web").exits(0).prints(&["deployment/web has rolled out"]);

    change(&lab, &web.clone().stuck_waiting("ImagePullBackOff", "not found"));
    let run = wait("deploy/web -o json").exits(1).complains(&["cannot pull example.com/app:1"]);
    assert_eq!(run.json()["outcome"], "failed");
    if let Some(seen) = browser::probed(&wait("deploy/web -o html").exits(1).stdout, "") {
        let printed = text(&seen["printed"]);
        let undo = printed.lines().find(|line| line.contains("rollout undo")).unwrap();
        assert!(
            run.stdout.contains(undo) && printed.contains(text(&run.json()["pods"][0]["name"])),
            "{printed}"
        );
    }
    // The pod of the bad revision is no reason to give up on the one that mends it.
    admin.shell("kubectl rollout undo deploy/web").exits(0);
    wait("deploy/web --patience 0s").exits(0);

    change(&lab, &web.never_ready());
    assert_eq!(wait("deploy/web --timeout 4s -o json").exits(1).json()["outcome"], "timed-out");

    lab.create([job("passes"), job("fails").spec(json!({"backoffLimit": 0}))]);
    for (name, phase, exit) in [("passes", "Succeeded", 0), ("fails", "Failed", 1)] {
        let pod = wait_for(name, || {
            let is_it = |pod: &serde_json::Value| {
                pod["metadata"]["labels"]["app"] == name && pod["status"]["phase"] == "Running"
            };
            lab.list("pods", "default").into_iter().find(is_it).ok_or_else(|| "no pod runs".to_owned())
        });
        let pod = Object(pod).with(json!({"apiVersion": "v1", "kind": "Pod"}));
        lab.patch(&pod.0, "/status", &json!({"status": {"phase": phase}}));
        wait(&format!("job/{name}"))
            .exits(exit)
            .prints(&[["has completed", "BackoffLimitExceeded"][exit as usize]]);
    }
    wait("-l app=absent").gives_up(&["no workload to wait for"]);
    wait("deploy/absent").gives_up(&["absent"]);
}

#[test]
fn it_outlasts_a_late_node_and_a_dropped_watch() {
    let Some(mut lab) = Lab::start() else { return };
    let starting = node("late").taint("agent.example.com/agent-not-ready", "true");
    lab.create([starting.clone()]);
    lab.sync_scheduler();
    lab.create([deployment("web", 1)]);

    let (listener, connections) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (server, relay) = (lab.plane.api.server.replace("https://", ""), listener.local_addr().unwrap());
    let viewer = lab.user(User::Viewer);
    viewer.write("kubeconfig", viewer.read("kubeconfig").replace(&server, &relay.to_string()));
    let open = connections.clone();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let upstream = TcpStream::connect(&server).unwrap();
            for (from, to) in [(&client, &upstream), (&upstream, &client)] {
                let [mut from, mut to] = [from, to].map(|stream| stream.try_clone().unwrap());
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
            open.lock().unwrap().extend([client, upstream]);
        }
    });
    let lists = || {
        let requests = lab.requests_by(User::Viewer);
        requests
            .iter()
            .filter(|one| one["verb"] == "list" && one["objectRef"]["resource"] == "deployments")
            .count()
    };
    thread::scope(|scope| {
        let waiting = scope.spawn(|| viewer.placement("wait deploy/web --patience 0s --reads-only"));
        // The third list is that of the explanation, which finds that the node is new.
        wait_for("an explanation", || if lists() >= 3 { Ok(()) } else { Err("none yet".to_owned()) });
        wait_for("a watch to be dropped", || {
            connections.lock().unwrap().drain(..).for_each(|stream| _ = stream.shutdown(Shutdown::Both));
            if watches_so_far(&lab, User::Viewer) > 0 { Ok(()) } else { Err("none yet".to_owned()) }
        });
        lab.patch(&starting.0, "", &json!({"spec": {"taints": null}}));
        waiting.join().unwrap().exits(0).complains(&["trying again", "has rolled out"]);
    });
    assert_eq!(lists(), 3, "a dropped watch goes on where it left off");

    // Where the server has forgotten the changes since then, it lists again.
    let (proxy, sandbox) = lab.behind_proxy();
    proxy.fail(Fault::Status(410), usize::MAX, |request| request.contains("watch=true"));
    change(&lab, &deployment("web", 3).new_image().spec(json!({"minReadySeconds": 2})));
    sandbox.placement("wait deploy/web").exits(0);
    assert!(proxy.recover() > 0);
    proxy.fail(Fault::Status(403), usize::MAX, |request| request.contains("watch=true"));
    change(&lab, &deployment("web", 3).never_ready());
    sandbox.placement("wait deploy/web").gives_up(&["you may not watch"]);
}
