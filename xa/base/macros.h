/* macros.h - compiler attributes and small expressions that every layer uses. */
#ifndef TROTH_BASE_MACROS_H
#define TROTH_BASE_MACROS_H

#define PRINTF_LIKE(format_at, first) __attribute__((format(printf, format_at, first)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define TEXT_OF(token) #token
#define NUMBER_TEXT(macro) TEXT_OF(macro)
#define BIT(number) (1U << (number))
#define BIT64(number) (1ULL << (number))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b))) /* -1, 0 or 1, for sorting numbers. */

#endif
