// libarchive's zip reader refers to OpenSSL and liblzma, for members that src/binary/zip.cpp refuses. Linking those
// libraries would add megabytes to the program, and their relocations to every start.
#include <stdlib.h>

// libarchive decrypts only once it is given a passphrase.
#define NEVER_CALLED(name) \
  void name(void) {        \
    abort();               \
  }

NEVER_CALLED(EVP_CIPHER_CTX_free)
NEVER_CALLED(EVP_CIPHER_CTX_new)
NEVER_CALLED(EVP_EncryptInit_ex)
NEVER_CALLED(EVP_EncryptUpdate)
NEVER_CALLED(EVP_MAC_CTX_free)
NEVER_CALLED(EVP_MAC_CTX_new)
NEVER_CALLED(EVP_MAC_fetch)
NEVER_CALLED(EVP_MAC_final)
NEVER_CALLED(EVP_MAC_free)
NEVER_CALLED(EVP_MAC_init)
NEVER_CALLED(EVP_MAC_update)
NEVER_CALLED(EVP_aes_128_ecb)
NEVER_CALLED(EVP_aes_192_ecb)
NEVER_CALLED(EVP_aes_256_ecb)
NEVER_CALLED(OPENSSL_cleanse)
NEVER_CALLED(PKCS5_PBKDF2_HMAC_SHA1)

// These can be reached, by a link whose target is packed with LZMA. They answer LZMA_OPTIONS_ERROR.
#define REFUSES(name) \
  int name(void) {    \
    return 8;         \
  }

REFUSES(lzma_alone_decoder)
REFUSES(lzma_code)
REFUSES(lzma_end)
REFUSES(lzma_stream_decoder)
