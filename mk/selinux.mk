# The guest under an enforcing SELinux policy. Without SELINUX_POLICY its tests are skipped.

.PHONY: test-selinux
test-selinux: build/orlop
	@tools/install-test-tools node
	@tools/install-packages secilc policycoreutils
	$(PYTHON) -m pytest tests/selinux $(PYTEST_FLAGS)
