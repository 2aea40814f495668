// The least that any tool on this hook can cost.

__attribute__((section("tp_btf/sched_switch"), used))
int empty(void *context)
{
	return 0;
}

__attribute__((section("license"), used))
char licence[] = "Dual MIT/GPL";
