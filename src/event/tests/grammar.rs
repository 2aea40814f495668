//! Every form of the grammar, and what is said about malformed ones.

use super::*;
use crate::model::error::ErrorKind;
use crate::model::plan::MAX_EVENTS;

#[test]
fn each_form_has_its_encoding_and_name() {
    let cases = [
        ("cycles,branches", "cycles 0:0, branches 0:4"),
        ("cs:k,faults", "cs:k 1:3, faults 1:2"),
        ("L1-dcache-load-misses", "L1-dcache-load-misses 3:10000"),
        ("LLC-miss-write:k", "LLC-miss-write 3:10102"),
        ("branches-misses", "branches-misses 3:10005"),
        ("node-speculative-read", "node-speculative-read 3:206"),
        ("r1a8,cpu/r0x1a8/", "r1a8 4:1a8, cpu/r0x1a8/ 4:1a8"),
        ("1:3,4:0x1a8:u", "1:3 1:3, 4:0x1a8:u 4:1a8"),
        ("sched:sched_switch:k", "sched:sched_switch 2:12d"),
        ("s?hed:*ing", "sched:sched_waking 2:12e"),
        ("mem:0x10/8:w:u,cs", "mem:0x10 5:0:10:8, cs 1:3"),
        ("mem:0x10:w:u", "mem:0x10:w:u 5:0:10:4"),
        ("mem:16/name=hot/", "hot 5:0:10:4"),
        (
            "cpu/event=0xa8,umask=1,inv/",
            "cpu/event=0xa8,umask=1,inv/ 4:8001a8",
        ),
        (
            "cpu/config=8,ldlat=3,period=9/k",
            "cpu/config=8,ldlat=3,period=9/k 4:8:3",
        ),
        (
            "cpu/cpu-cycles,cmask=2/",
            "cpu/cpu-cycles,cmask=2/ 4:200003c",
        ),
        ("cpu/slots,umask=3/", "cpu/slots,umask=3/ 4:300"),
        ("cpu/cycles/,software//", "cpu/cycles/ 0:0, software// 1:0"),
        ("cs/name='a,b: c'/", "a,b: c 1:3"),
        ("cs/config=2/", "cs/config=2/ 1:2"),
        (
            "mine{cs,cycles}:u,faults",
            "{cs 1:3, cycles 0:0}, faults 1:2",
        ),
        ("{cs}", "cs 1:3"),
        (
            "ru_utime:u,rusage_system_time",
            "ru_utime:u Tool(User), rusage_system_time Tool(System)",
        ),
    ];
    assert_layouts(&Machine::intel().catalog(), &cases);
}

#[test]
fn lists_are_read_as_people_type_them() {
    let machine = Machine::intel();
    let catalog = machine.catalog();
    let clean = layout(
        &catalog
            .parse("cs:u,{cycles,cpu/event=1,inv/},sched:sched_switch")
            .unwrap(),
    );
    for typed in [
        " cs :u , { cycles , cpu/ event = 1 , inv / } ,\tsched: sched_switch ",
        "\r\ncs:u\r\n\r\n{\r\ncycles\r\ncpu/event=1,\r\ninv/\r\n}\r\nsched:sched_switch\r\n",
        "cs:u,\n{cycles,cpu/event=1,inv/,},\nsched:sched_switch,\n",
        "CS:u,{Cycles,CPU/Event=1,INV/},SCHED:Sched_Switch",
    ] {
        assert_eq!(layout(&catalog.parse(typed).unwrap()).to_lowercase(), clean);
    }
}

#[test]
fn modifiers_exclude_what_perf_excludes() {
    let machine = Machine::intel();
    let catalog = machine.catalog();
    for (list, expected) in [
        ("cycles", "G"),
        ("cycles:u", "khG"),
        ("cycles:k", "uh"),
        ("cycles:ukI", "hIG"),
        ("cycles:G", "H"),
        ("cycles:GH", ""),
        ("cycles:kpp", "uhG"),
        ("{cycles:k}:u", "hG"),
        ("task-clock:k", "kh"),
    ] {
        let e = only(&catalog, list).encoding.exclude;
        let flags = [e.user, e.kernel, e.hypervisor, e.idle, e.host, e.guest];
        let letters = "ukhIHG".chars().zip(flags).filter(|flag| flag.1);
        assert_eq!(
            letters.map(|flag| flag.0).collect::<String>(),
            expected,
            "{list}"
        );
    }
    let precise = only(&catalog, "{cycles:pP}:p");
    assert_eq!(
        (precise.encoding.precise_ip, precise.highest_precision),
        (2, true)
    );
    assert!(only(&catalog, "cpu/event=1,percore/").per_core);
    assert_eq!(only(&catalog, "mem:0x10:x").encoding.bp_type, 4);
}

#[test]
fn quotes_that_a_shell_left_in_are_read_over() {
    let group = "{cs 1:3, faults 1:2}";
    let cases = [
        ("'{cs,faults}'", group),
        (r#""{cs,faults}":u"#, group),
        (r"\{cs,faults\}", group),
        ("{'cs', 'faults'}", group),
        ("'cs'\r\n'faults:u',", "cs 1:3, faults:u 1:2"),
        ("'{cpu/event=1,name='a,b'/,cs}'", "{a,b 4:1, cs 1:3}"),
        (r#"cpu/event=1,name="a.b"/"#, "a.b 4:1"),
        (r"cpu/event=1,name=\'a.b\'/", "a.b 4:1"),
        ("cs:,faults:", "cs: 1:3, faults: 1:2"),
    ];
    assert_layouts(&Machine::intel().catalog(), &cases);
}

#[test]
fn the_forms_of_perf_7_resolve() {
    let machine = Machine::intel();
    let catalog = machine.catalog();
    let cases = [
        ("tool/duration_time/", "tool/duration_time/ Tool(Duration)"),
        ("tool/slots,name=w/", r#"w Tool(Constant("slots"))"#),
        ("SMT_ON", r#"SMT_ON Tool(Constant("smt_on"))"#),
        ("slots", "slots 4:400"),
        ("cpu/legacy-hardware-config=1,name=i/", "i 0:1"),
        ("cpu/legacy-cache-config=0x10002,name=m/", "m 3:10002"),
        ("{cs/cpu=0/,faults}", "cs/cpu=0/ 1:3, faults 1:2"),
    ];
    assert_layouts(&catalog, &cases);
    for list in [
        "cs/config4=7/",
        "cpu/event=1,config4=7/",
        "cpu/r1,config4=7/",
        "cpu/slots,config4=7/",
    ] {
        assert_eq!(only(&catalog, list).encoding.config4, 7, "{list}");
    }
    let cpus = only(&catalog, "cycles/cpu=0,cpu=2-3/").cpus;
    assert_eq!(cpus, "0,2,3".parse().ok());
    let cases = [
        ("tool/cycles/", "one tool event"),
        ("tool//", "one tool event"),
        ("cs/cpu/", "needs a value"),
        ("cs/cpu=3-1/", "a range such as"),
        ("user_time/cpu=1/", "takes no 'cpu' term"),
    ];
    assert_refusals(&catalog, &cases);
}

#[test]
fn retire_latency_is_unsupported_instead_of_a_plain_count() {
    let cases = [
        ("cycles:R,cs", "cycles:R Absent, cs 1:3"),
        ("cpu/event=1/uR", "cpu/event=1/uR Absent"),
        ("user_time:R", "user_time:R Tool(User)"),
    ];
    assert_layouts(&Machine::intel().catalog(), &cases);
}

#[test]
fn tracefs_is_listed_once_for_any_number_of_globs() {
    let machine = Machine::intel();
    let catalog = machine.catalog();
    let first = catalog.parse("*:sched_sw*").unwrap();
    machine.write("tracing/events/sched/sched_swap/id", "9");
    assert_eq!(catalog.parse("*:sched_sw*").unwrap(), first);
}

#[test]
fn all_user_and_all_kernel_override_modifiers() {
    let machine = Machine::intel();
    for (all_user, list) in [(true, "cycles:k"), (false, "cycles:u")] {
        let catalog = machine.catalog_with(Options {
            all_user,
            all_kernel: !all_user,
            ..Options::default()
        });
        let exclude = only(&catalog, list).encoding.exclude;
        assert_eq!((exclude.kernel, exclude.user), (all_user, !all_user));
    }
}

#[test]
fn a_groups_modifiers_reach_its_members() {
    let machine = Machine::intel();
    let catalog = machine.catalog();
    let events = catalog.parse("{cycles,instructions}:WDb").unwrap();
    assert!(events.iter().all(|e| e.needs_bpf && e.group.unwrap().weak));
    let pinned = events.iter().map(|e| e.perf().unwrap().encoding.pinned);
    assert!(pinned.eq([true, false]));
    let later = catalog.parse("{cycles,instructions}").unwrap();
    assert_ne!(later[0].group.unwrap().id, events[0].group.unwrap().id);
}

#[test]
fn the_last_item_is_all_that_it_expands_to() {
    let machine = Machine::intel();
    let catalog = machine.catalog();
    assert_eq!(catalog.parse("cs,sched:*").unwrap().len(), 3);
    catalog.detailed(1).unwrap();
    assert_eq!(catalog.last_item_len(), 2);
}

#[test]
fn carets_stand_under_the_fault() {
    let error = Machine::intel().catalog().parse("cs,cylces:u").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidEvent);
    let expected = "unknown event 'cylces'; did you mean 'cycles'?\n  cs,cylces:u\n     ^^^^^^";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn faults_are_named() {
    let cases = [
        ("", "expected an event"),
        ("cs,,faults", "expected an event\n  cs,,faults\n     ^"),
        ("\u{feff}cs", "U+FEFF"),
        ("cs,\u{a0}faults", "U+00A0"),
        ("cs\u{200b},faults", "U+200B"),
        ("{cs,faults}:\u{200b}u", "U+200B"),
        ("sched:\u{200b}sched_switch", "U+200B"),
        ("page\u{2013}faults", "U+2013"),
        ("cs faults", "expected a comma"),
        ("{cs,faults", "expected a comma or '}'"),
        ("{cs,{faults}}", "expected an event"),
        ("cpu/event=1", "closing '/'"),
        ("cycles:x", "unknown modifier 'x'"),
        ("cycles:uu", "'u' is repeated"),
        ("{cycles:pp}:pp", "highest precision"),
        ("cycles:W", "'W' is for groups"),
        ("L1-icache-stores", "unknown event"),
        ("cpu/evnt=1/", "did you mean 'event'?"),
        ("cpu/zzzzzz=1/", "the terms here are any, cmask"),
        ("cpu/event=0x100/", "from 0 to 0xff"),
        ("cpu/event=1,freq=9/", "for sampling"),
        ("cpu/event/", "'event' needs a value"),
        ("powre/energy-pkg/", "did you mean 'power'?"),
        ("sched:sched_swich", "did you mean 'sched_switch'?"),
        ("shced:sched_switch", "did you mean 'sched'?"),
        ("sched:x*", "no tracepoint matches"),
        ("..:sched_switch", "unknown tracepoint system"),
        ("mem:0x10/9", "1 to 8 bytes"),
        ("mem:0x10:rr", "the access is"),
        ("cs\x1b[2J", r"cs\x1b[2J"),
    ];
    assert_refusals(&Machine::intel().catalog(), &cases);
}

#[test]
fn limits_are_exact() {
    let machine = Machine::intel();
    let catalog = machine.catalog();
    let list = |events| vec!["cs"; events].join(",");
    assert_eq!(catalog.parse(&list(MAX_EVENTS)).unwrap().len(), MAX_EVENTS);
    for list in [list(MAX_EVENTS + 1), "x".repeat((1 << 20) + 1)] {
        let kind = catalog.parse(&list).unwrap_err().kind();
        assert_eq!(kind, ErrorKind::LimitExceeded);
    }
    let message = catalog.parse(&"x".repeat(1 << 20)).unwrap_err().to_string();
    assert!(message.len() < 1000);
}
