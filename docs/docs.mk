# Two pages of the manual are also man pages. The tarball carries those, so only a clone needs lowdown.
dist_man3_MANS = docs/troth.3
dist_man5_MANS = docs/troth.conf.5
MAINTAINERCLEANFILES = $(dist_man3_MANS) $(dist_man5_MANS)

# $(call man_page,SUMMARY), from the rule's first prerequisite. A terminal has no code font, so names are set in
# bold, and are not hyphenated.
man_page = $(AM_V_GEN)$(MKDIR_P) $(@D) && \
	{ command -v lowdown >/dev/null || { echo "lowdown is missing; install it to build $@" >&2; exit 1; }; } && \
	$(AWK) -v page='$(@F)' -v summary='$(1)' -f $(srcdir)/docs/man.awk $< >$@.in && \
	lowdown -s -tman --out-no-smarty -M source='$(PACKAGE_STRING)' -o $@.new $@.in && \
	$(SED) -e 's/\\fC/\\fB/g' -e '/^\.TH/a .nr HY 0\n.nh\n.ad l' $@.new >$@ && rm $@.in $@.new

docs/troth.3: docs/api.md docs/man.awk
	$(call man_page,one write across several databases)
docs/troth.conf.5: docs/configuration.md docs/man.awk
	$(call man_page,the configuration file of Troth)
