// SPDX-License-Identifier: GPL-2.0
/* TEST ONLY, for a QEMU guest: a software stand-in for an Arm SPE v1.0 unit.
 * An hrtimer plays the silicon. It writes into a "window" of the AUX ring and, like the hardware,
 * publishes nothing until the window is full or the event is stopped.
 * PC, EL, context id and timestamp are real; op type, events, latencies and addresses are made up.
 *
 * Unlike the rest of memd, this file is under the GNU General Public License, version 2, as a kernel module that uses
 * the perf core must be. It is in no package, and nothing links with it. */
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/hrtimer.h>
#include <linux/irq_work.h>
#include <linux/of.h>
#include <linux/proc_fs.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/version.h>
#include <asm/irq_regs.h>

#define KNOB(n, v, d) static int n = v; module_param(n, int, 0644); MODULE_PARM_DESC(n, d)
KNOB(tick_us, 1000, "timer period");
KNOB(ops_per_us, 1, "pretended op rate; records/s = 1e6 * this / sample_period");
KNOB(cx, 1, "0: no context packets (as CONFIG_PID_IN_CONTEXTIDR=n)");
KNOB(pad64, 1, "1: every record is padded to 64 bytes; 0: packed");
KNOB(idle, 0, "1: sample the idle task too");
KNOB(collide, 0, "1: flag COLLISION on every full window");
KNOB(lose, 0, "N: cut the last record of the next N full windows (TRUNCATED|PARTIAL)");
KNOB(old_start, 0, "1: a start with no room still reports success (older drivers)");

/* Whole records put into a ring, for tests to hold a reader's count against. Writing to it resets it. */
static atomic64_t written;
static int written_set(const char *text, const struct kernel_param *kp) { atomic64_set(&written, 0); return 0; }
static int written_get(char *buf, const struct kernel_param *kp) { return sprintf(buf, "%lld\n", atomic64_read(&written)); }
static const struct kernel_param_ops written_ops = { .set = written_set, .get = written_get };
module_param_cb(written, &written_ops, NULL, 0644);

enum { REC_MAX = 64, WIN_ALIGN = 64, MIN_PERIOD = 1024, WANT_CX = 1 };
#define CFG_TS BIT_ULL(0)
#define CFG_PA BIT_ULL(1)
#define CFG_PCT BIT_ULL(2)
#define EV_OK (0xffff0000ff00f0aaULL)	/* event_filter bits SPE v1.0 has */

struct ring { unsigned long bytes; bool overwrite; u8 *page[]; };
struct unit {
	struct perf_output_handle h;
	struct hrtimer timer;
	struct perf_event *ev;	/* set while a window is open */
	struct ring *ring;
	unsigned long used, room;
	u64 seq, ops;
};
static DEFINE_PER_CPU(struct unit, units);

static void poke(struct ring *r, unsigned long pos, const u8 *src, unsigned long n)
{
	for (; n; n--, pos++) {
		unsigned long o = pos & (r->bytes - 1);
		r->page[o >> PAGE_SHIFT][o & ~PAGE_MASK] = src ? *src++ : 0;
	}
}

static void burn(struct unit *u, unsigned long n)	/* PAD bytes that no PERF_RECORD_AUX describes */
{
	poke(u->ring, u->h.head, NULL, n);
	perf_aux_output_skip(&u->h, n);
}

/* Bytes from head to the nearest of: ring end, last wholly free page, page after the watermark. */
static long span(struct unit *u)
{
	unsigned long at = u->h.head, end = round_down(at + u->h.size, PAGE_SIZE);

	end = min(end, round_down(at, u->ring->bytes) + u->ring->bytes);
	if (u->h.wakeup - at < u->h.size)
		end = min(end, round_up(u->h.wakeup, PAGE_SIZE));
	return (long)(end - at);
}

static int window_open(struct unit *u, struct perf_event *ev)
{
	long n;

	u->ring = perf_aux_output_begin(&u->h, ev);
	if (!u->ring)
		return -ENODEV;
	if (u->ring->overwrite) {
		unsigned long half = u->ring->bytes / 2;

		n = half - u->h.head % half;
		if (n < REC_MAX) {
			poke(u->ring, u->h.head, NULL, n);
			u->h.head += n;
			n = half;
		}
	} else for (;;) {
		if (u->h.head % WIN_ALIGN)
			burn(u, min(WIN_ALIGN - u->h.head % WIN_ALIGN, u->h.size));
		n = u->h.size ? span(u) : 0;
		if (n >= REC_MAX)
			break;
		if (n > 0) {
			burn(u, n);
			continue;
		}
		if (u->h.size)
			burn(u, u->h.size);
		perf_aux_output_flag(&u->h, PERF_AUX_FLAG_TRUNCATED);
		perf_aux_output_end(&u->h, 0);
		return -ENOSPC;
	}
	u->used = 0;
	u->room = n;
	u->ev = ev;
	return 0;
}

static void window_close(struct unit *u, u64 flags)
{
	u->ev = NULL;
	if (flags)
		perf_aux_output_flag(&u->h, flags);
	if (u->ring->overwrite)
		u->h.head = (u->h.head & (u->ring->bytes - 1)) + u->used;
	smp_wmb();
	perf_aux_output_end(&u->h, u->used);
}

static u8 *pkt(u8 *p, u8 hdr, u64 v)
{
	int n = 1 << ((hdr >> 4) & 3);

	*p++ = hdr;
	memcpy(p, &v, n);
	return p + n;
}

/* Returns the record's length, or 0 if the event's filters drop it. */
static int make_record(u8 *b, struct unit *u, struct perf_event *ev, struct pt_regs *regs)
{
	static const struct { u8 src; u16 ev, lat; } level[8] = {	/* Neoverse data-source codes */
		{0, 0, 9}, {0, 0, 9}, {0, 0, 11}, {0, 0, 12}, {8, 0x8, 24}, {0xb, 0x108, 95},
		{0xe, 0x328, 310}, {0xd, 0x708, 720} };
	enum { BR, LD, ST, OTHER };
	u64 s = u->seq++, cfg = ev->attr.config, r = (s + 1) * 0x9e3779b97f4a7c15ULL;
	u64 where = BIT_ULL(63) | (user_mode(regs) ? 0 : (u64)(is_kernel_in_hyp_mode() ? 2 : 1) << 61);
	u64 va = 0x500000000000ULL | (u64)smp_processor_id() << 36 | (s & 0xffffffff) << 3;
	int kind = r >> 62, l = kind == LD ? (r >> 40) & 7 : 0, types = (cfg >> 32) & 7;
	u16 events = 0x2, lat = kind == LD ? level[l].lat : 6;
	u8 *p = b, tail[9];
	int t = 1;

	if (kind == LD || kind == ST)
		events |= 0x14 | level[l].ev;
	if (kind == BR && !((r >> 40) & 7))
		events |= 0x80;
	if ((types && !(types & BIT(kind))) || (ev->attr.config1 & ~(u64)events) ||
	    lat < (ev->attr.config2 & 0xfff))
		return 0;
	p = pkt(p, 0xb0, (regs->pc & GENMASK_ULL(55, 0)) | where);
	if (cx && (ev->hw.flags & WANT_CX))
		p = pkt(p, is_kernel_in_hyp_mode() ? 0x65 : 0x64, read_sysreg(contextidr_el1));
	p = pkt(p, kind == BR ? 0x4a : kind == OTHER ? 0x48 : 0x49, kind == ST || kind == BR);
	p = pkt(p, 0x52, events);
	p = pkt(p, 0x99, 4);
	p = pkt(p, 0x98, lat);
	if (kind == BR) {
		p = pkt(p, 0xb1, ((regs->pc + 8) & GENMASK_ULL(55, 0)) | where);
	} else if (kind != OTHER) {
		p = pkt(p, 0xb2, va);
		p = pkt(p, 0x9a, events & 0x20 ? 40 : 1);
		if (cfg & CFG_PA)
			p = pkt(p, 0xb3, BIT_ULL(63) | 0x40000000 | (va & 0x3fffffff));
		if (kind == LD)
			p = pkt(p, 0x43, level[l].src);
	}
	tail[0] = 0x01;
	if (cfg & CFG_TS)
		t = pkt(tail, 0x71, read_sysreg(cntvct_el0)) - tail;
	while (pad64 && p - b < REC_MAX - t)
		*p++ = 0;
	memcpy(p, tail, t);
	return p - b + t;
}

static void arm(struct unit *u)
{
	hrtimer_start(&u->timer, ns_to_ktime(max(tick_us, 50) * 1000ULL), HRTIMER_MODE_REL_PINNED_HARD);
}

static enum hrtimer_restart tick(struct hrtimer *t)
{
	struct unit *u = container_of(t, struct unit, timer);
	struct pt_regs *regs = get_irq_regs();
	struct perf_event *ev = u->ev;
	u64 period;
	u8 rec[REC_MAX];

	if (!ev)
		return HRTIMER_NORESTART;
	period = clamp_t(u64, ev->hw.sample_period & ~0xffULL, MIN_PERIOD, 0xffffff00);
	if (regs && (idle || !is_idle_task(current)) &&
	    !(user_mode(regs) ? ev->attr.exclude_user : ev->attr.exclude_kernel))
		u->ops += (u64)ops_per_us * tick_us;
	while (u->ev && u->ops >= period) {
		int n = make_record(rec, u, ev, regs);
		u64 flags = collide ? PERF_AUX_FLAG_COLLISION : 0;

		u->ops -= period;
		poke(u->ring, u->h.head + u->used, rec, n);
		u->used += n;
		if (n)
			atomic64_inc(&written);
		if (u->room - u->used >= REC_MAX)
			continue;
		/* the "buffer full" interrupt */
		if (lose > 0) {
			lose--;
			atomic64_dec(&written);
			u->used -= n / 2;
			flags |= PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL;
		}
		window_close(u, flags);
		irq_work_run();
		if (!u->ev && !ev->hw.state && !(flags & PERF_AUX_FLAG_TRUNCATED)) {
			int err = window_open(u, ev);

			if (err && !(old_start && err == -ENOSPC))
				ev->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
		}
	}
	if (u->ev)
		arm(u);
	else
		u->ops = 0;
	return HRTIMER_NORESTART;
}

static void rig_start(struct perf_event *ev, int flags)
{
	struct unit *u = this_cpu_ptr(&units);
	int err = window_open(u, ev);

	ev->hw.state = err && !(old_start && err == -ENOSPC) ? PERF_HES_STOPPED | PERF_HES_UPTODATE : 0;
	if (!err)
		arm(u);
}

static void rig_stop(struct perf_event *ev, int flags)
{
	struct unit *u = this_cpu_ptr(&units);

	if (u->ev == ev) {
		hrtimer_try_to_cancel(&u->timer);
		window_close(u, 0);
	}
	ev->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
}

static int rig_add(struct perf_event *ev, int flags)
{
	ev->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	if (!(flags & PERF_EF_START))
		return 0;
	rig_start(ev, 0);
	return ev->hw.state ? -EINVAL : 0;
}

static void rig_read(struct perf_event *ev) { }

static int rig_init_event(struct perf_event *ev)
{
	struct perf_event_attr *a = &ev->attr;
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 12, 0)
	bool priv = !perf_allow_kernel();
#else
	bool priv = perfmon_capable();
#endif

	if (a->type != ev->pmu->type)
		return -ENOENT;
	if ((a->config1 & ~EV_OK) || a->exclude_idle)
		return -EOPNOTSUPP;
	if (a->freq)
		return -EINVAL;
	if (priv && IS_ENABLED(CONFIG_PID_IN_CONTEXTIDR))
		ev->hw.flags |= WANT_CX;
	return !priv && (a->config & (CFG_PA | CFG_PCT)) ? -EACCES : 0;
}

static void *rig_setup_aux(struct perf_event *ev, void **pages, int n, bool overwrite)
{
	struct ring *r = n < 2 ? NULL : kmalloc(struct_size(r, page, n), GFP_KERNEL);

	if (r) {
		r->bytes = (unsigned long)n << PAGE_SHIFT;
		r->overwrite = overwrite;
		memcpy(r->page, pages, n * sizeof(*pages));
	}
	return r;
}

static void rig_free_aux(void *r) { kfree(r); }

/* sysfs: every file but cpumask is a constant string */
static ssize_t text_show(struct device *d, struct device_attribute *a, char *buf)
{
	const char *s = container_of(a, struct dev_ext_attribute, attr)->var;

	return s ? sysfs_emit(buf, "%s\n", s) : sysfs_emit(buf, "%*pbl\n", cpumask_pr_args(cpu_possible_mask));
}
#define F(n, s) (&(struct dev_ext_attribute){ __ATTR(n, 0444, text_show, NULL), s }.attr.attr)
#define DIR(n, ...) (&(const struct attribute_group){ .name = n, .attrs = (struct attribute *[]){ __VA_ARGS__, NULL } })
static const struct attribute_group *files[] = {
	DIR(NULL, F(cpumask, NULL)),
	DIR("caps", F(arch_inst, "0"), F(ernd, "0"), F(count_size, "12"), F(min_interval, "1024")),
	DIR("format", F(ts_enable, "config:0"), F(pa_enable, "config:1"), F(pct_enable, "config:2"),
	    F(jitter, "config:16"), F(branch_filter, "config:32"), F(load_filter, "config:33"),
	    F(store_filter, "config:34"), F(event_filter, "config1:0-63"), F(min_latency, "config2:0-11")),
	NULL };

static struct pmu rig = {
	.module = THIS_MODULE, .attr_groups = files, .task_ctx_nr = perf_sw_context,
	.capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
	.event_init = rig_init_event, .add = rig_add, .del = rig_stop, .start = rig_start,
	.stop = rig_stop, .read = rig_read, .setup_aux = rig_setup_aux, .free_aux = rig_free_aux,
};

/* Reading /proc/spe_rig touches each page of the buffer, so that a module's code takes page faults. */
static ssize_t rig_touch(struct file *file, char __user *buf, size_t size, loff_t *at)
{
	size_t i;

	for (i = 0; i < size; i += PAGE_SIZE)
		if (put_user(0, buf + i))
			return -EFAULT;
	return size;
}
static const struct proc_ops touch_ops = { .proc_read = rig_touch };

static int __init rig_load(void)
{
	int cpu;

	if (!of_machine_is_compatible("linux,dummy-virt"))	/* QEMU's virt board only */
		return -ENODEV;
	for_each_possible_cpu(cpu) {
		struct hrtimer *t = &per_cpu(units, cpu).timer;
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 13, 0)
		hrtimer_setup(t, tick, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
#else
		hrtimer_init(t, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
		t->function = tick;
#endif
	}
	proc_create("spe_rig", 0444, NULL, &touch_ops);
	return perf_pmu_register(&rig, "arm_spe_0", -1);
}
static void __exit rig_unload(void)
{
	remove_proc_entry("spe_rig", NULL);
	perf_pmu_unregister(&rig);
}
module_init(rig_load);
module_exit(rig_unload);
MODULE_DESCRIPTION("Software stand-in for Arm SPE, for tests under QEMU");
MODULE_LICENSE("GPL");
