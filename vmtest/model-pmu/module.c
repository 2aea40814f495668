// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/*
 * Performance counters for test guests, whose true counts are known. Only the hardware is modelled:
 * the kernel schedules, rotates and times the events as it does on any machine.
 * docs/testing.md has the rates.
 */
#include <linux/module.h>

#include "core.h"
#include "package.h"
#include "work.h"

/* There is no exit function, so the module stays until the guest ends. */
static int __init load(void)
{
	return follow_tasks() ?: register_core_pmus() ?: register_package_pmus();
}
module_init(load);

MODULE_LICENSE("Dual BSD/GPL");

/* The kernel's build system would add the rest. Its tools need a newer C library than many hosts have. */
#include <linux/vermagic.h>

MODULE_INFO(vermagic, VERMAGIC_STRING);
MODULE_INFO(name, KBUILD_MODNAME);
MODULE_INFO(retpoline, "Y");

__visible struct module __this_module __section(".gnu.linkonce.this_module") = {
	.name = KBUILD_MODNAME,
	.init = init_module,
	.arch = MODULE_ARCH_INIT,
};
