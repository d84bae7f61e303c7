# The container image, for a hosted control plane's snapshot controller.

# A tag may not hold a plus sign.
IMAGE = localhost/orlop$(TLS_SUFFIX):$(subst +,_,$(VERSION))
IMAGE_ARCHIVE = build/images/orlop$(TLS_SUFFIX)-$(VERSION)-linux-$(ARCH).oci.tar
.PHONY: image

image: $(BINARY)
	@$(PYTHON) tools/build_image.py $< '$(IMAGE_ARCHIVE)' --name '$(IMAGE)' --version '$(VERSION)' \
		--arch $(ARCH) --epoch $(SOURCE_DATE_EPOCH)
