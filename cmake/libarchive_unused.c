// libarchive's zip reader refers to OpenSSL, for the encrypted members that src/binary/zip.cpp refuses. Linking it
// would add megabytes to the program, and their relocations to every start.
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
