# Builds Mbed TLS from SOURCES into OUT/libmbedtls.a. mk/mbedtls.mk runs this once per flavour.

LIBRARY := $(SOURCES)/mbedtls/library
# What mk/mbedtls_config.h leaves out compiles to nothing.
OBJECTS := $(patsubst $(LIBRARY)/%.c,$(OUT)/obj/%.o,$(wildcard $(LIBRARY)/*.c))
COMPILE := $(COMPILER) -w -g0 -DNDEBUG -I$(LIBRARY)

$(OUT)/libmbedtls.a: $(OBJECTS)
	@rm -f $@.new && $(AR) qcs $@.new $^ && mv $@.new $@

$(OUT)/obj/%.o: $(LIBRARY)/%.c
	@mkdir -p $(@D)
	@$(COMPILE) $(EXTRA) -c $< -o $@

# The handshake has no setting for how it reads a certificate, so it calls Orlop's function.
$(OUT)/obj/ssl_%.o: EXTRA := -Dmbedtls_x509_crt_parse_der=engine_parse_certificate

# Version 3.6.6 offers RSA-PSS, and then refuses a TLS 1.2 server that signs with it. All that
# Orlop offers is valid in TLS 1.2, so it is enough that the algorithm was offered.
$(OUT)/obj/ssl_tls12_client.o: $(LIBRARY)/ssl_tls12_client.c
	@mkdir -p $(@D)
	@sed 's/!mbedtls_ssl_sig_alg_is_supported(/!mbedtls_ssl_sig_alg_is_offered(/' $< >$(@:.o=.c)
	@$(COMPILE) -c $(@:.o=.c) -o $@
