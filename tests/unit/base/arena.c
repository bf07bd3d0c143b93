#include "tests/support/check.h"

typedef LIST(uint64_t) Numbers;

Test(arena, push_never_writes_past_a_list_made_elsewhere) {
    for (size_t count = 0; count < 20; count++) {
        uint64_t memory[40] = {0};
        for (size_t i = 0; i < count; i++)
            memory[i] = i + 1;
        Numbers list = {memory, count};
        while (list.count < COUNT(memory))
            PUSH(test_arena(), &list, list.count + 1);
        for (size_t i = 0; i < COUNT(memory); i++) {
            cr_assert_eq(list.items[i], i + 1);
            cr_assert_eq(memory[i], i < count ? i + 1 : 0);
        }
    }
}

/* Each list counts up from its first item, so a write into a neighbour shows. */
Test(arena, lists_stay_whole_however_they_are_made_cut_and_grown) {
    AUTO_ARENA Arena *first = arena_new();
    AUTO_ARENA Arena *second = arena_new();
    Random random = {16};
    Numbers lists[50] = {0};
    for (uint64_t step = 0; step < 20000; step++) {
        Numbers *list = &lists[random_below(&random, COUNT(lists))];
        Arena *arena = random_below(&random, 10) ? first : second;
        uint64_t choice = random_below(&random, 20);
        if (choice == 0) {
            size_t count = random_below(&random, 12);
            *list = (Numbers){NEW_ARRAY(arena, uint64_t, count), count};
            for (size_t i = 0; i < count; i++)
                list->items[i] = (step << 32) + i;
        } else if (choice < 3 && list->count > 0) {
            list->items += choice == 1;
            list->count--;
        } else {
            PUSH(arena, list, list->count ? list->items[list->count - 1] + 1 : step << 32);
        }
        bool whole = true;
        for (list = lists; list < lists + COUNT(lists); list++)
            for (size_t i = 0; i < list->count; i++)
                whole &= list->items[i] == list->items[0] + i;
        cr_assert(whole, "at step %d", (int)step);
    }
}

Test(arena, push_copies_each_item_a_bounded_number_of_times) {
    Numbers list = {0};
    size_t copied = 0;
    while (list.count < 100000) {
        Numbers before = list;
        PUSH(test_arena(), &list, 1);
        copied += list.items != before.items ? before.count : 0;
    }
    cr_assert_leq(copied, 2 * list.count);
}

Test(arena, pushing_on_a_copy_or_a_part_leaves_the_other_list_alone) {
    for (size_t count = 1; count < 20; count++) {
        Numbers list = {0};
        while (list.count < count)
            PUSH(test_arena(), &list, list.count);
        Numbers copy = list, part = {list.items, count - 1};
        PUSH(test_arena(), &part, 100);
        PUSH(test_arena(), &copy, 200);
        PUSH(test_arena(), &list, count);
        cr_assert(part.items[count - 1] == 100 && copy.items[count] == 200);
        for (size_t i = 0; i <= count; i++)
            cr_assert_eq(list.items[i], i);
    }
}

Test(arena, a_stack_reuses_what_was_popped) {
    Numbers stack = {0};
    while (stack.count < 100)
        PUSH(test_arena(), &stack, stack.count);
    const uint64_t *items = stack.items;
    for (uint64_t top = 99; top < 1000; top++) {
        uint64_t popped = POP(test_arena(), &stack);
        cr_assert_eq(popped, top);
        PUSH(test_arena(), &stack, top + 1);
    }
    cr_assert(stack.items == items && stack.count == 100);
}
