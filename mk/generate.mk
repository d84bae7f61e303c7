# Sources that the build writes: protobuf bindings, the embedded bundles and the version.

# nanopb's generator compiles its own options file on first use, so it runs from a private copy.
build/nanopb/nanopb_generator.py: | $(FETCHED)
	@mkdir -p build && rm -rf $(@D) && cp -r $(SOURCES)/nanopb/generator $(@D)
	@chmod -R u+w $(@D) && cd $(@D)/proto && protoc --python_out=. nanopb.proto

build/generated/%.pb.c build/generated/%.pb.h: src/%.proto build/nanopb/nanopb_generator.py
	@echo "  PROTO   $<"
	@mkdir -p $(@D)
	@protoc -Isrc -o build/generated/$*.pb $<
	@$(PYTHON) build/nanopb/nanopb_generator.py --quiet --c-style -s type:FT_POINTER \
		-D build/generated build/generated/$*.pb

build/generated/bundles.c: tools/embed-bundles $(wildcard vendor-manifests/* vendor-manifests/*/*)
	@echo "  EMBED   vendor-manifests"
	@mkdir -p $(@D)
	@tools/embed-bundles vendor-manifests >$@

# It is replaced only when it changes, so that a new commit recompiles only the files that use it.
build/generated/orlop_version.h: FORCE | $(FETCHED)
	@mkdir -p $(@D)
	@tools/write-version-header '$(VERSION)' $(SOURCES) >$@.$$$$ && \
		{ cmp -s $@.$$$$ $@ && rm $@.$$$$ || mv $@.$$$$ $@; }
